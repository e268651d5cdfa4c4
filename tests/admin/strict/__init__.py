"""The demo under a strict Content Security Policy, with tools that wait for the test."""
