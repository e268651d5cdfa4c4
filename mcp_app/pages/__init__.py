"""Pages for everyone who is logged in, staff or not."""
