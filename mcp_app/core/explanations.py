"""What a client is told of an exception that a call has raised."""

import logging

from django.core.exceptions import (
    NON_FIELD_ERRORS,
    ObjectDoesNotExist,
    PermissionDenied,
    ValidationError,
)
from django.db import IntegrityError, OperationalError
from django.http import Http404

from mcp_app.core.content import Result
from mcp_app.core.context import Call
from mcp_app.exceptions import (
    DATABASE_DOWN,
    Forbidden,
    InternalError,
    MissingCapability,
    NotFound,
    Outage,
    ProtocolError,
    Refusal,
    ToolError,
    Withdrawn,
    message_of,
)
from mcp_app.runtime.failures import log_failure
from mcp_app.runtime.sqlite import is_locked
from mcp_app.runtime.transactions import has_lost_a_database, met_locked_row

logger = logging.getLogger("mcp_app.calls")

PARTLY_SAVED = "Changes that it had already saved still stand. Check them before calling again."


class ErrorResult(Exception):
    """Carries a result that reports an error out of its transaction, undoing the writes."""

    def __init__(self, result: Result):
        self.result = result


def explain(error: Exception | SystemExit, call: Call) -> Exception:
    """Return the exception that a client may see in the place of ``error``."""
    # The project's code may have turned a write that was refused into an error of its own.
    explained = call.guard.refusal or translate(error, call)
    # Whoever declared no transaction expects that an error of their own undoes nothing.
    is_surprise = call.component.atomic or isinstance(explained, InternalError | Withdrawn)
    if isinstance(explained, ToolError) and is_surprise and call.guard.writes:
        kind = next(k for k in (InternalError, Withdrawn, ToolError) if isinstance(explained, k))
        return kind(f"{explained} {PARTLY_SAVED}")
    return explained


def translate(error: Exception | SystemExit, call: Call) -> Exception:
    match error:
        case ToolError() | ProtocolError() | Refusal() | MissingCapability() | ErrorResult():
            return error
        case ValidationError() if hasattr(error, "error_dict"):
            fields = error.message_dict
            summary = " ".join(["Not valid.", *fields.pop(NON_FIELD_ERRORS, [])])
            return ToolError(summary, fields=fields)
        case ValidationError():
            return ToolError(" ".join(error.messages))
        case PermissionDenied():
            return Forbidden(f"Permission denied. {message_of(error)}".strip())
        case Http404():
            return NotFound(f"Not found. {message_of(error)}".strip())
        case ObjectDoesNotExist():
            return NotFound("Not found. No record matches these arguments.")
        case OperationalError() if is_locked(error):
            return ToolError(
                "Other work, such as a running job, holds the SQLite database's one write lock. "
                "Try again once it has ended."
            )
        case OperationalError() if met_locked_row(error):
            return ToolError(
                "A row that this needs is locked by other work, or has just been changed by it. "
                "Try again in a moment."
            )
        case IntegrityError() if call.transaction and call.transaction.commit_has_failed:
            return ToolError(
                "The database refused the changes: other records depend on one that would go or "
                "change its key, or a unique value is taken."
            )
    what = f"The {call.component}"
    reference = log_failure(logger, what, error, request=call.request)
    was_cut_off = call.transaction and call.transaction.was_cut_off
    is_down = isinstance(error, DATABASE_DOWN) and (was_cut_off or has_lost_a_database())
    if is_down and not call.guard.writes:
        if call.transaction and call.transaction.commit_has_failed:
            return InternalError(
                f"The database was lost during the commit (reference {reference}), so the "
                "changes may or may not be saved. Check them before calling again."
            )
        return Outage(f"The database is not available (reference {reference}). Try again.")
    return InternalError(f"{what} failed on the server (reference {reference}).")
