"""Keeping standard input and output for the protocol, out of reach of the project's own code."""

import os
import sys
from functools import cache
from typing import BinaryIO


@cache
def claim() -> tuple[BinaryIO, BinaryIO]:
    """Return the real input and output. From now on prints, even a child's, go to stderr."""
    source, output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout.flush()  # What was printed earlier and is still buffered.
    sys.stdout = sys.stderr
    return source, output


def claim_if_serving() -> None:
    """A command starts only after every app has been imported, and those may print too."""
    if sys.argv[1:3] == ["mcp", "stdio"] and {"-h", "--help"}.isdisjoint(sys.argv):
        claim()
