"""Telling when a view refused or failed, and saying so without a debug page."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit

from django.conf import settings
from django.core.exceptions import (
    NON_FIELD_ERRORS,
    RequestDataTooBig,
    TooManyFieldsSent,
    TooManyFilesSent,
)
from django.shortcuts import resolve_url
from django.urls import NoReverseMatch, Resolver404, resolve
from django.utils.datastructures import MultiValueDictKeyError

from mcp_app.exceptions import Forbidden, NotFound, ToolError, quote
from mcp_app.inputs import codec
from mcp_app.runtime.host import status_for
from mcp_app.views.call.request import ViewRequest
from mcp_app.views.call.results import Content, has_error, has_good_news, messages_of

MAX_DETAIL = 2000
MAX_MESSAGES = 100
LOGIN_NAMES = ("login", "signin", "sign_in", "sign-in", "log_in", "log-in")
WHOLE_FORM = (NON_FIELD_ERRORS, "non_field_errors")


def check_exception(request: ViewRequest) -> None:
    error = request.exception
    if error is None:
        return
    if isinstance(error, MultiValueDictKeyError):
        raise ToolError(f"The view needs a value for {quote(error.args[0])}.") from None
    if isinstance(error, RequestDataTooBig | TooManyFieldsSent | TooManyFilesSent):
        raise ToolError("The arguments are over the project's limit on a request's size.") from None
    status = status_for(error)
    if status == 500:
        raise error  # For the core to log and mask.
    raise error_for(status, request) from None


def check_response(request: ViewRequest, *, has_acted: bool) -> None:
    """Raise if the response says no. ``has_acted`` is whether the view accepted a form."""
    status = request.response.status_code
    if status >= 400:
        raise error_in(request)
    if status >= 300:
        check_redirect(request, has_acted=has_acted)
    # With good news beside an error, part of the view's work stands.
    has_failed = has_error(request) and not has_good_news(request)
    if has_failed and (status >= 300 or request.method != "GET"):
        raise ToolError(with_messages("The view reported an error:", request))


def with_messages(text: str, request: ViewRequest) -> str:
    return f"{text} {' '.join(each['text'] for each in messages_of(request))[:MAX_DETAIL]}".strip()


def error_in(request: ViewRequest) -> ToolError:
    response, status = request.response, request.response.status_code
    # With DEBUG on, these bodies hold URL patterns, tracebacks and exception text.
    if status == 404 or status >= 500:
        return error_for(status, request)
    content = Content(request)
    detail = ""
    fields: dict[str, list[str]] = {}
    if content.is_json:
        with suppress(ValueError):
            fields = by_field(codec.decode(content.buffer))
        detail = " ".join(fields.pop("", []))
    elif content.is_html:
        is_page = b"<html" in content.buffer[:1000].lower()
        is_debug = b'id="summary"' in content.buffer
        detail = "" if is_debug or (is_page and status in (401, 403)) else content.as_markdown()
    else:
        detail = content.text or ""
    if "Retry-After" in response:
        detail += f" Retry after {response['Retry-After']} seconds."
    return error_for(status, request, detail.strip()[:MAX_DETAIL], fields)


def error_for(
    status: int, request: ViewRequest, detail: str = "", fields: dict[str, list[str]] | None = None
) -> ToolError:
    kind, text = ToolError, "The view refused the request"
    if status in (401, 403):
        kind, text = Forbidden, "You do not have permission to do this"
    elif status in (404, 410):
        kind, text = NotFound, "Not found. Check the arguments"
        if "page" in request.GET:
            text += "; the page may be past the last"
    elif status == 405:
        text = f"The view does not accept {request.method}"
    elif status >= 500:
        return ToolError(f"The view failed on the server (HTTP {status}).")
    return kind(with_messages(f"{text} (HTTP {status}). {detail}".strip(), request), fields=fields)


def by_field(errors: Any) -> dict[str, list[str]]:
    fields: dict[str, list[str]] = {}
    for name, message in islice(flatten(errors), MAX_MESSAGES):
        fields.setdefault(name, []).append(message[:MAX_DETAIL])
    return fields


def flatten(errors: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Yield the field names and messages in an error from Django, REST framework or Ninja."""
    match errors:
        case {"loc": [_, *location], "msg": message}:
            yield ".".join(map(str, location)), f"{message}."
        case {"message": str(message), "code": _} if len(errors) == 2:
            yield ".".join(path), message
        case dict():
            for key, value in errors.items():
                is_wrapper = key in WHOLE_FORM or (
                    not path and key in ("detail", "error", "errors")
                )
                yield from flatten(value, path if is_wrapper else (*path, key))
        case list():
            for index, item in enumerate(errors):
                is_row = path and isinstance(item, dict) and "message" not in item
                yield from flatten(item, (*path, str(index)) if is_row else path)
        case _:
            yield ".".join(path), str(errors)


def check_redirect(request: ViewRequest, *, has_acted: bool) -> None:
    """Raise if a redirect is a guard's. A sign-up form may lead to the login page as well."""
    target = urlsplit(urljoin(request.path, request.response.get("Location", "")))
    returns_here = any(
        "/" in value and unquote(urlsplit(value).path) == request.path
        for _, value in parse_qsl(target.query)
    )
    path = unquote(target.path)
    if path == request.path or (has_acted and not returns_here):
        return
    if (returns_here and not has_acted) or is_login(path, request):
        text = "You do not have permission to do this: the view redirected to a login page."
        raise Forbidden(with_messages(text, request))


def is_login(path: str, request: ViewRequest) -> bool:
    with suppress(NoReverseMatch):
        login = urlsplit(resolve_url(settings.LOGIN_URL))
        if path == login.path != "/":
            return True
    names = [path.rstrip("/").rpartition("/")[2]]
    with suppress(Resolver404):
        match = resolve(path.removeprefix(request.META["SCRIPT_NAME"].rstrip("/")))
        bases = getattr(match.func, "view_class", object).__mro__
        names += [match.url_name or "", *(base.__name__.removesuffix("View") for base in bases)]
    return any(name.lower() in LOGIN_NAMES or name.endswith("_login") for name in names)
