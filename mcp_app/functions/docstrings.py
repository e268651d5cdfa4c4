"""Descriptions from docstrings in the Google, NumPy or Sphinx style."""

import re
from typing import Any

# A line that starts with a Sphinx role would be taken for a field, and end the description.
ROLE = re.compile(r":[\w:]+:(?=`)")


def parse_docstring(text: str) -> Any:
    import docstring_parser

    return docstring_parser.parse(ROLE.sub("", text))
