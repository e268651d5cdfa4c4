"""An exception and its request as log handlers may see them: whole, but for the secrets."""

import ast
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from types import FrameType, TracebackType
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, QueryDict
from django.views.debug import get_exception_reporter_filter

from mcp_app.inputs import codec
from mcp_app.inputs.secrets import REDACTED, is_secret_name, redact, redact_text

MIN_SECRET = 4  # Taking out every "a" would hide the message and give the secret away.
MAX_VARIABLE = 4096


def secrets_in(value: Any, redacted: Any) -> Iterator[str]:
    """Yield the texts that ``redact()`` took out of a JSON value."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from secrets_in(item, redacted[name] if isinstance(redacted, dict) else redacted)
    elif isinstance(value, list):
        for place, item in enumerate(value):
            yield from secrets_in(item, redacted[place] if isinstance(redacted, list) else redacted)
    elif redacted == REDACTED and value is not None:
        yield str(value)


class ErrorReport:
    def __init__(self, request: HttpRequest | None, secrets: Iterable[str]):
        self.request = request
        self.seen: dict[int, BaseException] = {}
        known = set(secrets)
        if request is not None:
            sent = {**request.headers, **request.GET.dict()}
            # What follows a scheme, as in "Bearer TOKEN".
            known.update(text.rpartition(" ")[2] for text in secrets_in(sent, redact(sent)))
        if hasattr(request, "header_map"):  # Ours, whose body holds the arguments.
            with suppress(ValueError, ArithmeticError, RecursionError):
                message = codec.decode(request.body if request else b"")
                known.update(secrets_in(message, redact(message)))
        known.update([repr(text)[1:-1] for text in known])
        self.secrets = sorted((s for s in known if len(s) >= MIN_SECRET), key=len, reverse=True)

    def clean(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, REDACTED)
        return redact_text(text)

    def clean_request(self) -> HttpRequest | None:
        if (request := self.request) is None:
            return None
        clean = HttpRequest()
        clean.method, clean.path, clean.path_info = request.method, request.path, request.path_info
        clean.resolver_match = request.resolver_match
        clean.META = {
            name: REDACTED if is_secret_name(name) else self.clean(value)
            for name, value in request.META.items()
            if isinstance(value, str)
        }
        clean.GET = QueryDict(clean.META.get("QUERY_STRING"))
        # Asking for request.user might be what signs the caller in.
        if caller := getattr(request, "caller", None):
            clean.user = caller.user
        return clean

    def clean_error(self, error: BaseException) -> BaseException:
        """Return ``error`` without its secrets, or a stand-in if it will not part with them."""
        if id(error) in self.seen:
            return self.seen[id(error)]
        clean = error
        if isinstance(error, BaseExceptionGroup):
            members = [self.clean_error(member) for member in error.exceptions]
            clean = BaseExceptionGroup(self.clean(error.message), members)
        elif self.leaks(error):
            error.args = tuple(self.clean(a) if isinstance(a, str) else a for a in error.args)
            if self.leaks(error):
                kind = type(
                    type(error).__name__, (Exception,), {"__module__": type(error).__module__}
                )
                clean = kind(self.clean(str(error)))
        self.seen[id(error)] = clean
        cause, context, suppresses = error.__cause__, error.__context__, error.__suppress_context__
        clean.__cause__ = cause and self.clean_error(cause)
        clean.__context__ = context and self.clean_error(context)
        clean.__suppress_context__ = suppresses
        if notes := getattr(error, "__notes__", None):
            clean.__notes__ = [self.clean(str(note)) for note in notes]
        return clean.with_traceback(self.clean_traceback(error.__traceback__))

    def leaks(self, error: BaseException) -> bool:
        try:
            return self.clean(text := str(error)) != text
        except Exception:
            return False

    def clean_traceback(self, first: TracebackType | None) -> TracebackType | None:
        """Reporters read each frame's variables, which cannot be changed; so they get copies."""
        frames = [frame for frame, _ in traceback.walk_tb(first)]
        places = traceback.extract_tb(first, limit=len(frames))
        clean = None
        for frame, place in reversed(list(zip(frames, places, strict=True))):
            copy = raised_at(place, frame.f_globals.get("__name__"), self.clean_variables(frame))
            copy.tb_next, clean = clean, copy
        return clean

    def clean_variables(self, frame: FrameType) -> dict[str, Any]:
        # The project's filter knows of @sensitive_variables.
        hiding = get_exception_reporter_filter(self.request)
        try:
            shown = hiding.get_traceback_frame_variables(self.request, frame)
        except Exception:  # It evaluates lazy objects, and one of those may be what failed.
            return {}
        return {n: REDACTED if is_secret_name(n) else Variable(v, self.clean) for n, v in shown}


class Variable:
    """A value that is spelled out, without its secrets, only if a reporter asks."""

    def __init__(self, value: Any, clean: Callable[[str], str]):
        self.value = value
        self.clean = clean

    def __repr__(self) -> str:
        if isinstance(self.value, QuerySet):  # Showing it would run it.
            return f"<QuerySet of {self.value.model.__name__}>"
        return self.clean(repr(self.value)[: 2 * MAX_VARIABLE])[:MAX_VARIABLE]


def raised_at(place: traceback.FrameSummary, module: Any, variables: Any) -> TracebackType:
    """Return a traceback that seems to end at ``place``, as template engines make for errors."""
    tree = ast.parse("1 / 0", mode="eval")
    node: Any
    for node in ast.walk(tree):
        node.lineno, node.end_lineno = place.lineno or 1, place.end_lineno or place.lineno or 1
        node.col_offset, node.end_col_offset = place.colno or 0, place.end_colno or 0
    code = compile(tree, place.filename, "eval").replace(co_name=place.name)
    try:
        eval(code, {"__name__": module}, variables)
    except ZeroDivisionError as error:
        raised: Any = error.__traceback__
    entry: TracebackType = raised.tb_next
    return entry
