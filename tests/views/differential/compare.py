"""Sending the same input through Django's test client and through a tool."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from urllib.parse import urljoin, urlsplit

from django.conf import settings
from django.contrib import messages
from django.contrib.admin.helpers import AdminForm, InlineAdminFormSet
from django.forms import BaseForm, BaseFormSet
from django.shortcuts import resolve_url
from django.test import Client as Browser
from django.urls import NoReverseMatch, Resolver404, resolve, reverse

from mcp_app import Server
from mcp_app.checks.servers import check_server
from mcp_app.testing import Client
from mcp_app.views.routes import all_routes
from tests.views.differential.browser import SAMPLES, Form, Page
from tests.views.differential.world import SUFFIX, World

FORMATS = {"date": "2031-03-04", "date-time": "2031-03-04T09:30:00Z", "email": "ada@example.com"}


@dataclass
class Tally:
    """What came of one view and method."""

    runs: int = 0
    wrote: int = 0
    failed: int = 0
    refused: str = ""
    differences: list = field(default_factory=list)


class Comparison:
    def __init__(self, project, users):
        self.project, self.browsers = project, {}
        for user in users:
            self.browsers[user] = browser = Browser(raise_request_exception=False)
            browser.force_login(user)
        type(user).objects.update(last_login=None)
        self.users, self.world, self.tallies = users, World(), defaultdict(Tally)

    def run(self, only=""):
        places, posted = dict(self.places()), set()
        for name, (url, values) in places.items():
            if hasattr(view := resolve(url).func, "cls"):
                posted.add(name)
                if only in name:
                    self.compare_api(name, url, values, view)
                continue
            if only in name:
                self.compare_plain(name, "GET", url, values)
            for user in self.users:
                forms = self.forms_at(url, user)
                for form, match in forms:
                    target, is_own = match.view_name, urlsplit(form.action).path == url
                    key = (target, tuple(form.inputs), str(form.buttons), is_own, user)
                    is_reachable = is_own or match.kwargs.keys() >= values.keys()
                    if target in places and only in target and is_reachable and key not in posted:
                        posted |= {key, target}
                        options = {} if is_own else {"page": name}
                        if [each.view_name for _, each in forms].count(target) > 1:
                            options["data"] = form.hidden.copy()
                            options["data"].pop("csrfmiddlewaretoken", None)
                        self.compare_form(form, match, url, user, options)
        for name, (url, values) in places.items():
            if name not in posted and only in name:
                self.compare_plain(name, "POST", url, values)
        return self.tallies

    def forms_at(self, url, user):
        """Return a page's forms, each with the view that it is posted to."""
        response, found = self.browser(user).get(url), []
        if response.status_code == 200 and not response.streaming:
            for form in Page(response.content.decode(errors="replace")).forms:
                form.action = urljoin(url, form.action)
                with suppress(Resolver404):
                    found.append((form, resolve(urlsplit(form.action).path)))
        return found

    def places(self):
        """Yield the name of each view of the project, with a URL of it."""
        for route in all_routes():
            if (
                not self.project.includes(route.name)
                or not route.shapes
                or "(?P<format>" in route.regex
            ):
                continue
            for _, groups in sorted(route.shapes.values(), key=lambda shape: len(shape[1]))[:1]:
                known = self.project.URL_VALUES | self.project.URL_VALUES.get(route.name, {})
                values = {group: known.get(group, 1) for group in groups}
                try:
                    url = reverse(route.name, kwargs=values)
                    # An earlier pattern may shadow it.
                    if resolve(url).view_name == route.name:
                        yield route.name, (url, values)
                except NoReverseMatch:
                    self.tallies[route.name, "GET"].differences.append(f"No URL for {values}")

    def browser(self, user):
        self.world.reset()
        browser = Browser(raise_request_exception=False, headers={"Host": "localhost"})
        browser.cookies["sessionid"] = self.browsers[user].cookies["sessionid"].value
        return browser

    def declare(self, name, method, **options):
        server = Server("differential")
        server.view(name, name="tool", method=method, **options)
        if problems := [each for each in check_server(server) if each.obj.name == "tool"]:
            self.tallies[name, method].refused = problems[0].msg
            return None, {}
        return server, server.index.by_kind["tool"]["tool"].arguments

    def compare_plain(self, name, method, url, values):
        if self.browser(self.users[0]).generic(method, url).status_code == 405:
            return
        server, _ = self.declare(name, method)

        def send(browser):
            if method == "GET":
                return browser.get(url)
            if server.index.by_kind["tool"]["tool"].adapter.has_page:
                browser.get(url)
            return browser.post(url, headers={"Referer": referer(url)})

        for user in self.users if server else ():
            self.compare((name, method), "bare", user, send, server, values)

    def compare_form(self, form, match, shown_at, user, options):
        name = match.view_name
        buttons = list({str(each): each for each in form.buttons}.values())[:4] or [{}]
        for button in buttons:
            fixed = options.get("data", {}) | (button if len(form.buttons) > 1 else {})
            server, arguments = self.declare(name, "POST", **options | {"data": fixed})
            if not server:
                return
            names = {each.html_name: n for n, each in arguments.items() if each.place == "body"}
            place = {key: str(value) for key, value in match.kwargs.items() if key in arguments}
            # A user sees a list's first choice, where a caller is asked for one.
            asked = [n for n in form.inputs if n in names and arguments[names[n]].required]
            lists = {n: form.inputs[n].values for n in asked if form.inputs[n].kind == "select"}
            is_main = button == buttons[0] and user == self.users[0]
            for label, changes in islice(scenarios(form), None if is_main else 2):
                if "data" in options and not (changes or fixed):
                    continue  # Nothing would say which of the page's forms is meant.

                def send(browser, changes=changes, button=button):
                    browser.get(shown_at)
                    data = form.data(changes) | button | self.project.SCRIPTS.get(name, {})
                    return browser.post(form.action, data, HTTP_REFERER=referer(form.action))

                given = as_arguments(lists | changes, form, names, arguments) | place
                self.compare((name, "POST"), f"{label} {button}", user, send, server, given)

    def compare_api(self, name, url, values, view):
        actions = getattr(view, "actions", None) or dir(view.cls)
        for method in ("GET", "POST", "PUT", "PATCH", "DELETE"):
            if method.lower() not in actions or method.lower() not in view.cls.http_method_names:
                continue
            server, arguments = self.declare(name, method)
            body = {n: each for n, each in arguments.items() if each.place == "body"}
            filled = {n: sample(n, each.schema) for n, each in body.items()}
            filled = {n: value for n, value in filled.items() if value is not None}
            cases = {
                "bare": {},
                "required": {n: v for n, v in filled.items() if body[n].required},
                "filled": filled,
                "wrong": dict.fromkeys(list(filled)[:2], "?" * 300),
            } | {n: {n: filled[n]} for n in list(filled)[:6] if method in ("PUT", "PATCH")}
            for label, changes in cases.items() if body else [("bare", {})]:

                def send(browser, method=method, changes=changes, body=body):
                    data = {body[n].name: value for n, value in changes.items()}
                    if method == "PUT":  # A client reads the record, edits it and sends it back.
                        record = browser.get(url, headers={"Accept": "application/json"})
                        stored = record.json() if record.status_code == 200 else {}
                        stored = stored if isinstance(stored, dict) else {}
                        kept = {a.name for a in body.values() if "filename" not in str(a.schema)}
                        kept -= getattr(self.project, "COMPUTED", set())
                        data = {n: stored[n] for n in kept if stored.get(n) is not None} | data
                    return browser.generic(
                        method,
                        url,
                        json.dumps(data),
                        "application/json",
                        HTTP_ACCEPT="application/json",
                    )

                for user in (self.users if label == "bare" else self.users[:1]) if server else ():
                    self.compare((name, method), label, user, send, server, changes | values)

    def compare(self, key, label, user, send, server, arguments):
        response = send(self.browser(user))
        expected, outcome = self.world.effects(), outcome_of(response)
        self.world.reset()
        try:
            result = Client(user, server=server).call("tool", arguments)
            text, data, is_error = result.text, result.structured and result.data, result.is_error
        except Exception as error:  # The tool is not in this user's list.
            text, data, is_error = str(error), None, True
        effects = self.world.effects()
        got = "error" if is_error else data.get("redirect", "content") if data else "content"
        if (got, effects) != (outcome, expected):
            # Salts and keys differ between two of the browser's runs too.
            if outcome_of(send(self.browser(user))) != outcome and got.count("/") == outcome.count(
                "/"
            ):
                got = outcome
            again = self.world.effects()
            noise = {place for place in expected if again.get(place) != expected[place]}
            effects |= {place: expected[place] for place in noise & effects.keys()}
        tally = self.tallies[key]
        tally.runs, tally.wrote = tally.runs + 1, tally.wrote + bool(expected)
        tally.failed += outcome == "error"
        if (SUFFIX.sub("", got), effects) != (SUFFIX.sub("", outcome), expected):
            places = [p for p in {**expected, **effects} if expected.get(p) != effects.get(p)]
            changes = [(p, expected.get(p), effects.get(p)) for p in places[:4]]
            tally.differences.append(
                f"{label}, as {user}: the browser got {outcome} ({response.status_code}), "
                f"the tool {got} ({text[:300]!r}). {str(changes)[:500]}"
            )


def referer(url):
    return f"http://localhost{urlsplit(url).path}"


def scenarios(form: Form):
    """Yield what a user might change. A select that starts with no choice is always chosen."""
    inputs = form.fillable()
    drastic = ("DELETE", "-clear", "delete")
    filled = {n: each.sample() for n, each in inputs.items() if not n.endswith(drastic)}
    texts = [name for name, each in inputs.items() if each.kind in ("text", "textarea", "email")]
    cases = {
        "untouched": {},
        "filled": filled,
        "filled but for rows": {n: value for n, value in filled.items() if n.count("-") < 2},
        "one text": {name: filled[name] for name in texts[:1]},
        "last input": dict(list(filled.items())[-1:]),
        "emptied": {name: [""] for name in texts},
        "too long": filled | {name: ["?" * 600] for name in texts},
        "deleting": {name: ["on"] for name in inputs if name.endswith(drastic)},
    }
    seen = []
    for label, changes in cases.items():
        if changes not in seen:
            seen.append(changes)
            yield label, changes


def as_arguments(changes, form, names, arguments):
    """Give each input as the tool's own argument where it has one, and else in ``inputs``."""
    given = defaultdict(dict)
    inputs = form.fillable()
    for name, values in changes.items():
        kind = inputs[name].kind
        is_one_box = kind == "checkbox" and len(inputs[name].options) == 1
        is_list = kind in ("file", "many", "checkbox")
        value = values if is_list else "".join(values)
        if is_one_box and not (
            name in names and arguments[names[name]].schema.get("type") == "array"
        ):
            value = bool(values)
        if name in names:
            given[names[name]] = value
        else:
            given["inputs"][name] = value
    return dict(given)


def sample(name, schema):
    kinds = schema.get("type", "string")
    if "enum" in schema:
        return schema["enum"][0]
    if "string" in kinds and schema.get("format") != "uri":
        words = (text for word, text in SAMPLES.items() if word in name)
        return FORMATS.get(schema.get("format")) or next(words)
    return next(
        (v for k, v in {"integer": 1, "number": 2, "boolean": True}.items() if k in kinds), None
    )


def outcome_of(response):
    """Judge a response as its user would: by its status, its messages and its forms' errors."""
    levels = {each.level for each in messages.get_messages(response.wsgi_request)}
    is_get = response.wsgi_request.method == "GET"
    is_bad_news = messages.ERROR in levels and not levels & {messages.INFO, messages.SUCCESS}
    location = response.get("Location", "") if response.status_code >= 300 else ""
    is_sign_in = location and (
        urlsplit(location).path == resolve_url(settings.LOGIN_URL) or "?next=" in location
    )
    if response.status_code >= 400 or is_sign_in or (is_bad_news and (location or not is_get)):
        return "error"
    contexts = response.context or []
    contexts = contexts if isinstance(contexts, list) else [contexts]
    values = [v for each in contexts for layer in each.dicts for v in layer.values()]
    shown = [getattr(v, "formset", v) if type(v) is InlineAdminFormSet else v for v in values]
    shown = [v.form if type(v) is AdminForm else v for v in shown]
    forms = [
        each for each in shown if issubclass(type(each), BaseForm | BaseFormSet) and each.is_bound
    ]
    if not (is_get or location) and not all(form.is_valid() for form in forms):
        return "error"
    return location or "content"
