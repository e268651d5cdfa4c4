"""What a call can raise, and help with wording it."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from django.db import InterfaceError, OperationalError
from django.utils.functional import Promise

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603

DATABASE_DOWN = (OperationalError, InterfaceError)
WRONG_CHARSET = 1366  # MySQL's code for a character that a column cannot hold.


class ToolError(Exception):
    """A failure whose message is written for the model that made the call.

    ``fields`` maps an argument's name to what is wrong with it.
    """

    def __init__(self, message: str, *, fields: Mapping[str, Iterable[str]] | None = None):
        self.fields = {name: list(map(str, errors)) for name, errors in (fields or {}).items()}
        lines = [f"- {name}: {' '.join(errors)}" for name, errors in self.fields.items()]
        super().__init__("\n".join([str(message), *lines]))


class NotFound(ToolError):
    """What was asked for does not exist, or the caller may not know that it does."""


class Forbidden(ToolError):
    """The caller may see the thing, but not do this to it."""


class Withdrawn(Forbidden):
    """The right to make a call was taken away while it ran."""


class InternalError(ToolError):
    """Stands in for an exception whose text must not reach the client."""


class Outage(InternalError):
    """The call lost its database, and left no writes."""


class ProtocolError(Exception):
    """A JSON-RPC error: the request failed, as distinct from the tool."""

    def __init__(self, message: str, *, code: int = INTERNAL_ERROR, data: Any = None):
        super().__init__(message)
        self.code = code
        self.data = data


class MissingCapability(Exception):
    """The call needs something that this client did not declare."""

    def __init__(self, message: str, *, required: Mapping[str, Any]):
        super().__init__(message)
        self.required = required


class Refusal(Exception):
    """The request is turned away before it is served, with an HTTP status."""

    def __init__(self, status: int, message: str, *, headers: Mapping[str, str] | None = None):
        super().__init__(message)
        self.status = status
        self.headers = dict(headers or {})


class Interruption(BaseException):
    """Stops a call. It is no ``Exception``, so that a broad ``except`` lets it through."""


class Cancelled(Interruption):
    """The client cancelled the call, or it ran out of time."""


class ApprovalRequired(Interruption):
    """A person must approve the call. It is undone, and waits as a job."""

    def __init__(self, preview: Mapping[str, Any] | None = None, fingerprint: str = ""):
        self.preview = preview
        self.fingerprint = fingerprint


def message_of(error: BaseException) -> str:
    """Return the text that an exception was raised with, and never a dump of another argument."""
    return str(error.args[0]) if error.args and isinstance(error.args[0], str | Promise) else ""


def quote(value: object) -> str:
    """Show a caller's value in a message, cut to a readable length."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def did_you_mean(name: str, names: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that offers the nearest names; or nothing."""
    by_case = {candidate.casefold(): candidate for candidate in names}
    nearest = difflib.get_close_matches(name[:100].casefold(), by_case, n=3)
    return f" Did you mean {' or '.join(repr(by_case[n]) for n in nearest)}?" if nearest else ""
