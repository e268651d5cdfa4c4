"""Descriptions from docstrings in the Google, NumPy or Sphinx style."""

import re

import docstring_parser

# A line that starts with a Sphinx role would be taken for a field, and end the description.
ROLE = re.compile(r":[\w:]+:(?=`)")


def parse_docstring(text: str) -> docstring_parser.Docstring:
    return docstring_parser.parse(ROLE.sub("", text))
