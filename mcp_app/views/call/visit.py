"""One call of a view: the requests that a browser would make, and what is learnt from them."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from urllib.parse import parse_qs, quote, urlencode

from django.http.request import HttpHeaders
from django.urls import ResolverMatch

from mcp_app.core.context import Call
from mcp_app.exceptions import ToolError
from mcp_app.inputs import codec
from mcp_app.inputs.form_data import as_text
from mcp_app.inputs.schema import Schema, invalid_arguments
from mcp_app.runtime import validation
from mcp_app.runtime.sessions import EmptySession
from mcp_app.views.arguments import FieldArgument, fields_in, items_in
from mcp_app.views.call import failures
from mcp_app.views.call.bodies import Body, pairs
from mcp_app.views.call.forms import FormWatcher
from mcp_app.views.call.overwrites import OverwriteGuard, missed_keys
from mcp_app.views.call.request import ViewRequest
from mcp_app.views.html.forms import BLANK_ROW, choose
from mcp_app.views.routes import Route, locate

ACCEPT = "application/json, text/html;q=0.9, */*;q=0.8"

Location = tuple[str, ResolverMatch]


class Visit:
    def __init__(
        self, call: Call, view: Any, routes: list[Route], options: Any, forms: FormWatcher
    ):
        self.call, self.options, self.forms = call, options, forms
        self.submission = forms.submission
        self.urlconf = getattr(call.request, "urlconf", None)
        headers = options.get("headers", {})
        self.headers = headers if isinstance(headers, Mapping) else headers(call.request)
        values, name = self.submission.path, call.component.name
        if routes:
            self.path, self.match = locate(routes, values, self.urlconf)
        else:  # Caches know a page by its path, so a view without one gets a path for each call.
            parts = [call.request.path_info.rstrip("/"), name, quote(urlencode(values), "=&")]
            self.path, self.match = "/".join(parts), ResolverMatch(view, (), values, name)
        self.session = EmptySession(call.request.caller.key)
        self.missed: set[str] = set()  # The keys that the view looks for in vain.
        self.is_trusted = False  # Whether the caller's sign-in will do for the view's own.
        self.saved_as: set[tuple[str, str]] = set()  # Keys, and the model fields they may be for.

    def make_request(self, method: str, location: Location, body: Body | None) -> ViewRequest:
        (path, match), origin = location, self.call.request
        environ: dict[str, Any] = {
            "HTTP_ACCEPT": ACCEPT,
            **HttpHeaders.to_wsgi_names(self.headers),
            "REQUEST_METHOD": method,
            "SCRIPT_NAME": origin.script_name.encode().decode("latin-1"),
            "PATH_INFO": path.encode().decode("latin-1"),
            "QUERY_STRING": urlencode(pairs(self.submission.query)),
            "wsgi.input": io.BytesIO(body[0] if body else b""),
            "wsgi.url_scheme": origin.scheme,
        }
        if body:
            environ |= {"CONTENT_TYPE": body[1], "CONTENT_LENGTH": str(len(body[0]))}
        request = ViewRequest(self.call, self.session, environ)
        request.resolver_match, request.is_trusted = match, self.is_trusted
        return request

    def fetch(self, location: Location | None = None) -> AbstractContextManager[ViewRequest]:
        """GET a page, by default the view's own."""
        return self.make_request("GET", location or (self.path, self.match), None).exchange()

    @contextmanager
    def send(self, method: str, body: Body | None) -> Iterator[ViewRequest]:
        """Make the request that the call stands for, and raise if the view had to be stopped."""
        request = self.forms.request = self.make_request(method, (self.path, self.match), body)
        guard = OverwriteGuard(self.get_omitted)

        with ExitStack() as stack:
            token = validation.listener.set(self.forms.before_clean)
            stack.callback(validation.listener.reset, token)
            stack.callback(missed_keys.reset, missed_keys.set(self.missed))
            if body and self.options.get("partial") is not False:
                stack.enter_context(guard.watching())
            stack.enter_context(request.exchange())
            guard.check(has_saved=bool(self.call.guard.writes) and not self.call.component.atomic)
            if self.forms.refusal:
                raise self.forms.refusal
            yield request

    def get_omitted(self) -> dict[str, str]:
        """Map the model fields that an omission may overwrite to the inputs that were left out."""
        sent = self.submission.body.keys() - self.submission.unsure
        names = (self.missed - self.forms.seen - sent) | self.submission.unsure
        by_hand = {field: name for name, field in self.saved_as if name not in sent}
        return by_hand | {name: name for name in names}

    def fill_in_from_page(self, routes: list[Route], keys: Iterable[str]) -> None:
        """Open the form's page, the view's own or that at ``routes``, and fill the form in."""
        submission = self.submission
        groups = {group for route in routes for shape in route.shapes for group in shape}
        values = {name: value for name, value in submission.path.items() if name in groups}
        location = locate(routes, values, self.urlconf) if routes else None
        with self.fetch(location) as request:
            found = request.forms_for(self.path)
            if not (found or location or "inputs" in submission.given):  # It only takes POST.
                submission.body, submission.inputs = submission.inputs | submission.body, {}
            if not found and (location or submission.inputs):
                failures.check_exception(request)
                failures.check_response(request, has_acted=False)
                text = "The page with this form does not offer it to you. Check the arguments."
                raise ToolError(failures.with_messages(text, request))
        if twice := sorted(submission.inputs.keys() & submission.body.keys()):
            raise invalid_arguments({name: ["This is fixed, or given twice."] for name in twice})
        form = self.forms.page = choose(found, submission.inputs | submission.body)
        form.offer_buttons(keys, submission.inputs | submission.body)
        # A form's field has spelt its own value. Only the page knows how any other is sent.
        plain = {each.name for each in submission.given.values() if type(each) is not FieldArgument}
        shown = {
            n: submission.body[n] for n in plain & form.visible.keys() & submission.body.keys()
        }
        given = form.read(submission.inputs) | submission.body | form.read(shown)
        submission.unsure |= form.unknown - given.keys()
        skipped = form.unknown & submission.required  # The schema says that the caller chooses.
        untouched = form.untouched.items()
        submission.body = {n: v for n, v in untouched if n not in skipped and BLANK_ROW not in n}
        submission.body |= given
        submission.query = parse_qs(form.query, keep_blank_values=True) | submission.query

    def fill_in_from_record(
        self, needed: Sequence[str], wanted: Sequence[str] = (), *, can_get: bool
    ) -> None:
        """Complete a PUT, which replaces a whole record, with what a GET says the record holds."""
        if self.options.get("partial") is False:
            return
        body, record, status = self.submission.body, {}, 405
        is_nested = any(isinstance(value, dict | list) for value in body.values())
        if can_get and (needed or wanted or is_nested):  # A throttle counts the GET too.
            with self.fetch() as request:
                status = request.response.status_code
                if status == 200 and "json" in request.response.get("Content-Type", ""):
                    record = codec.decode(request.response.getvalue())
        record = record if isinstance(record, dict) else {}
        unknown = [name for name in needed if name not in record and name not in body]
        if unknown and status != 404:
            hint = ["Give this too, since its present value cannot be read."]
            reason = "" if status in (200, 405) else f", and reading it gave HTTP {status}"
            message = f"This replaces the whole record{reason}."
            raise ToolError(message, fields=dict.fromkeys(unknown, hint))
        self.complete(record, [*needed, *wanted])

    def complete(self, record: Mapping[str, Any], names: Sequence[str]) -> None:
        """Take these from the record, or note that it lacks them.

        An object with known fields is a record too, and so is a list's row that has an id.
        """
        body, arguments = self.submission.body, self.submission.given.values()
        named, missing = set[str](), set[str]()

        def completed(given: Any, stored: Any, schema: Schema) -> Any:
            if isinstance(given, list):
                items = items_in(schema)
                rows = {id_of(row): row for row in stored} if isinstance(stored, list) else {}
                return [completed(row, id_of(row) and rows.get(id_of(row)), items) for row in given]
            if not isinstance(given, dict) or not (fields := fields_in(schema)):
                return given
            stored = stored if isinstance(stored, dict) else {}
            named.update(given)
            missing.update(fields.keys() - stored.keys())
            kept = {name: stored[name] for name in fields if name in stored}
            return kept | {
                n: completed(v, stored.get(n), fields.get(n, {})) for n, v in given.items()
            }

        schemas = {each.name: each.schema for each in arguments if each.place == "body"}
        body |= completed(body, record, {"properties": {name: {} for name in names} | schemas})
        self.submission.unsure |= (missing - named) | (names - body.keys())


def id_of(row: Any) -> str:
    return as_text(row.get("id", row.get("pk"))) if isinstance(row, dict) else ""
