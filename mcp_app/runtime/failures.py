"""Logging a failure in full, while its client gets only a reference."""

import logging
import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from secrets import token_hex
from typing import Any

from django.core.signals import got_request_exception
from django.db import OperationalError, ProgrammingError
from django.utils.log import request_logger

from mcp_app.runtime import mode
from mcp_app.runtime.error_reports import ErrorReport

# The request that is being served, for the log.
current_request: ContextVar[Any] = ContextVar("current_request", default=None)
# Gives the secrets among the arguments of its latest call.
current_secrets: ContextVar[Callable[[], Iterable[str]]] = ContextVar("secrets", default=tuple)


def log_failure(
    logger: logging.Logger,
    what: str,
    error: BaseException,
    *,
    request: Any = None,
) -> str:
    """Log ``error`` as Django logs a view's exception, and return a reference to the entry.

    The record has ``exc_info`` and ``request``, without credentials or secret arguments.
    It also goes to the handlers of ``django.request``, such as the one that mails ``ADMINS``.
    It never raises, since its callers are the last to catch anything on their threads.
    """
    reference = token_hex(4)
    try:
        if logger.isEnabledFor(logging.ERROR):
            report_failure(logger, what, error, reference, request or current_request.get())
    except Exception as failure:  # As of a handler that writes to the database which is down.
        kinds = f"{type(error).__name__}, and logging that with {type(failure).__name__}"
        print(f"{what} failed (reference {reference}) with {kinds}.", file=sys.stderr)
    return reference


def report_failure(
    logger: logging.Logger, what: str, error: BaseException, reference: str, request: Any
) -> None:
    message = "%s failed (reference %s)."
    if isinstance(error, OperationalError | ProgrammingError):
        message += " 'manage.py mcp doctor' tries the database and looks for waiting migrations."
    report = ErrorReport(request, current_secrets.get()())
    error, clean_request = report.clean_error(error), report.clean_request()
    path, line, function, _ = logger.findCaller(stacklevel=3)
    record = logger.makeRecord(
        *(logger.name, logging.ERROR, path, line, message, (what, reference)),
        exc_info=(type(error), error, error.__traceback__),
        func=function,
        extra={"status_code": 500, "request": clean_request},
    )
    logger.handle(record)
    for handler in handlers_of(request_logger) - handlers_of(logger):
        # The console has had it, if only as Python's last resort.
        if type(handler) is not logging.StreamHandler and handler.level <= record.levelno:
            handler.handle(record)
    if clean_request and mode.current() is not mode.Mode.TEST:  # A test client would raise it.
        announce(error, clean_request)


def announce(error: BaseException, request: Any) -> None:
    """Error reporters such as Sentry listen for Django's signal, and take what is being handled."""
    context, traceback = error.__context__, error.__traceback__
    try:
        raise error
    except BaseException:
        error.__context__, error.__traceback__ = context, traceback
        got_request_exception.send(ErrorReport, request=request)


def handlers_of(logger: logging.Logger) -> set[logging.Handler]:
    inherited = handlers_of(logger.parent) if logger.parent and logger.propagate else set()
    return inherited.union(logger.handlers)
