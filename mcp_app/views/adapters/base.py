"""The interface between a tool and the framework that its view is written in."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from django import forms
from django.contrib.auth import mixins
from django.contrib.auth.decorators import user_passes_test
from django.views import View
from django.views.decorators.http import require_http_methods
from django.views.generic.detail import SingleObjectMixin
from django.views.generic.edit import BaseCreateView, ProcessFormView

from mcp_app.core.content import Result
from mcp_app.core.context import Call
from mcp_app.inputs.form_schemas import fields_of, key_schema
from mcp_app.inputs.schema import Schema
from mcp_app.runtime.request import MCPRequest
from mcp_app.views import wrappers
from mcp_app.views.arguments import Argument, Place, Submission, field_arguments
from mcp_app.views.call import failures
from mcp_app.views.call.bodies import Body, form_body, json_body
from mcp_app.views.call.forms import FormWatcher
from mcp_app.views.call.request import ViewRequest
from mcp_app.views.call.results import to_result
from mcp_app.views.call.visit import Visit
from mcp_app.views.options import ViewOptions
from mcp_app.views.parameters import path_arguments, signature_arguments, typed_argument
from mcp_app.views.routes import Route, all_routes
from mcp_app.views.source import Syntax, is_framework, package_of

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
STOCK_GUARDS = ("django.contrib.auth.decorators", "django.contrib.admin.views.decorators")


@dataclass(frozen=True)
class Adapter:
    """A view, the routes that lead to it if any do, and one way of asking it.

    Its parts find the view, describe it and call it. Each has a default that fits a bare view.
    """

    view: Any
    routes: list[Route]
    options: ViewOptions

    # Finding the view.

    @classmethod
    def recognizes(cls, view: Any) -> bool:
        return True

    @classmethod
    def layers_at(cls, route: Route) -> list[Any]:
        """Return the functions and classes by which a declaration may name this route."""
        return wrappers.layers(route.view)

    @classmethod
    def narrow(cls, routes: list[Route]) -> list[Route]:
        """Of routes that share a name, keep those to the view that ``reverse()`` prefers."""
        last = wrappers.innermost(routes[-1].view)
        return [route for route in routes if wrappers.innermost(route.view) is last]

    @classmethod
    def is_view_set(cls, target: Any) -> bool:
        """Whether declaring ``target`` gives a tool for each of its routes."""
        return False

    @cached_property
    def targets(self) -> list[Route]:
        """The routes that a call may resolve to."""
        return self.routes

    @cached_property
    def definition(self) -> Any:
        """The function or class that was written as the view."""
        return wrappers.innermost(self.view)

    @cached_property
    def source(self) -> Syntax:
        return Syntax(self.definition)

    @cached_property
    def instance(self) -> Any:
        """A class-based view as ``as_view()`` sets it up, to read attributes from."""
        for layer in wrappers.layers(self.view):
            if cls := wrappers.class_of(layer):
                instance = object.__new__(cls)
                given = getattr(layer, "view_initkwargs", None) or getattr(layer, "initkwargs", {})
                for name, value in given.items():
                    setattr(instance, name, value)
                return instance
        return None

    @property
    def handler(self) -> Any:
        view = self.instance
        return getattr(view, self.method.lower(), view.dispatch) if view else self.definition

    # Describing it.

    @cached_property
    def methods(self) -> list[str]:
        """The methods that the view may accept."""
        allowed = [names for _, names in wrappers.uses_of(require_http_methods, self.view)]
        if self.instance:
            names = self.instance.http_method_names
            own = [name for name in names if name != "options" and hasattr(self.instance, name)]
            allowed.append([name.upper() for name in own or names])  # dispatch() may do it all.
        if isinstance(self.instance, ProcessFormView) and is_framework(self.instance.put):
            allowed.append(set(METHODS) - {"PUT"})  # It has put(), but never reads a PUT's body.
        return [method for method in METHODS if all(method in each for each in allowed)]

    @property
    def evident_methods(self) -> list[str]:
        """The methods that the view was written for. A bare function lets any through."""
        if len(self.methods) < len(METHODS) or self.instance:
            return self.methods
        return [method for method in METHODS if method in {"GET", "POST"} | self.source.constants]

    @cached_property
    def method(self) -> str:
        """A view that can be read is only read, unless the declaration says otherwise."""
        default = self.methods[0] if len(self.methods) == 1 else "GET"
        return str(self.options.get("method", default)).upper()

    @property
    def can_get(self) -> bool:
        return "GET" in self.methods

    @property
    def only_adds(self) -> bool:
        return isinstance(self.instance, BaseCreateView)

    @property
    def has_body(self) -> bool:
        if self.method == "DELETE":
            return "params" in self.options and (
                self.source.reads("body") or self.source.reads("data")
            )
        return self.method != "GET"

    @cached_property
    def is_json(self) -> bool:
        is_form_view = isinstance(self.instance, ProcessFormView)
        decodes = self.method != "POST" or (self.source.reads_raw_body and not is_form_view)
        return self.options.get("json", decodes and not self.source.reads_body_as_form)

    @property
    def is_partial(self) -> bool:
        """Whether the view edits something, so that no field has to be given."""
        return self.options.get("partial", self.method == "PUT" and self.can_get)

    @property
    def edits(self) -> bool:
        """Whether a value that is left out may be filled in, so that a blank one means more."""
        return self.is_partial or self.method in ("PUT", "PATCH")

    @property
    def docstring(self) -> str:
        """The nearest docstring of a view in the same package. A mixin's is about the mixin."""
        if not inspect.isclass(view := self.definition):
            return "" if is_framework(view) else inspect.cleandoc(view.__doc__ or "")
        name = self.handler.__name__
        owner = next((each for each in view.__mro__ if name in vars(each)), view)
        classes = [
            each
            for each in view.__mro__[: view.__mro__.index(owner) + 1]  # The rest do something else.
            if package_of(each) == package_of(view) and not is_framework(each)
            if issubclass(each, View) and hasattr(each, name) and "Mixin" not in each.__name__
            # A mere base for generic views says nothing of what they show.
            if each is view or not is_framework(owner) or (each.__doc__ and is_routed(each))
        ]
        is_own = owner in classes or hasattr(self.handler, "mapping")  # An action of a view set.
        texts = [self.handler.__doc__ if is_own else "", *(each.__doc__ for each in classes)]
        return inspect.cleandoc(next(filter(None, texts), ""))

    @property
    def model(self) -> Any:
        queryset = inspect.getattr_static(self.instance, "queryset", None)
        return getattr(queryset, "model", None) or getattr(self.instance, "model", None)

    @cached_property
    def form_class(self) -> type[forms.BaseForm] | None:
        return self.options.get("form")

    @property
    def path_schemas(self) -> dict[str, Schema]:
        """What the framework knows of the URL's values, beyond their patterns."""
        return {}

    def get_path_arguments(self) -> dict[str, Argument]:
        if self.routes:
            return path_arguments(self.routes, self.handler, self.path_schemas)
        arguments = {argument.name: argument for argument in signature_arguments(self.handler)}
        view = self.instance
        if isinstance(view, SingleObjectMixin) and not isinstance(view, BaseCreateView):
            schema = key_schema(self.model and self.model._default_manager)
            arguments[view.pk_url_kwarg] = Argument(view.pk_url_kwarg, "path", schema, True)
        return arguments

    def get_arguments(self) -> list[Argument]:
        """Return all but the path's: the declared ones, the framework's, or else the code's."""
        place: Place = "body" if self.has_body else "query"
        params = self.options.get("params", {})
        arguments = [typed_argument(name, place, kind) for name, kind in params.items()]
        if self.form_class:
            prefix = self.options.get("prefix", getattr(self.instance, "prefix", None))
            prefix, is_json = prefix or self.form_class.prefix, self.has_body and self.is_json
            partial, adds = self.has_body and self.is_partial, self.only_adds or not self.has_body
            fields = field_arguments(fields_of(self.form_class), place, partial=partial, adds=adds)
            arguments += [replace(each, prefix=prefix, is_json=is_json) for each in fields]
        arguments += self.get_own_arguments()
        is_described = "params" in self.options or any(a.place == "body" for a in arguments)
        if self.has_body and not is_described:
            arguments += self.get_lookup_arguments()
        return arguments

    def get_lookup_arguments(self) -> Iterator[Argument]:
        item: Schema = {} if self.is_json else {"type": "string"}
        for name, is_list in sorted(self.source.body_keys.items()):
            yield Argument(name, "body", {"type": "array", "items": item} if is_list else item)

    def get_own_arguments(self) -> Iterable[Argument]:
        """Return the arguments that the view's framework shows."""
        return ()

    @cached_property
    def query_params(self) -> set[str]:
        """The ``params`` that go in the query too, since the view may look for them there."""
        return set(self.options.get("params", ()))

    def refusal(self, request: MCPRequest) -> str | None:
        """Why not to list the tool. The view applies the same guards again, with all its others."""
        user: Any = request.user
        return next((reason for test, reason in self.user_tests if not test(user)), None)

    @cached_property
    def user_tests(self) -> list[tuple[Callable[[Any], Any], str]]:
        """Those guards of the view that are known to depend on the user alone."""
        if len({id(route.view) for route in self.routes}) > 1:
            return []  # Routes to one view can differ in their guards.
        view = self.instance
        tests = [
            (test, failing(test))
            for wrapper, test in wrappers.uses_of(user_passes_test, self.view)
            # A project's own is run only if its refusal, a bare redirect, would pass for success.
            if test.__module__ in STOCK_GUARDS or not wrapper.redirect_field_name
            if not inspect.iscoroutinefunction(test)
        ]
        if not is_from_mixin(view, "dispatch"):
            return tests
        if isinstance(view, mixins.LoginRequiredMixin):
            tests.append((lambda user: user.is_authenticated, "is not signed in"))
        required = inspect.getattr_static(view, "permission_required", None)
        is_fixed = isinstance(required, str | list | tuple | set)
        if is_fixed and is_from_mixin(view, "has_permission", "get_permission_required"):
            names = view.get_permission_required()
            tests.append((lambda user: user.has_perms(names), f"lacks {' or '.join(names)}"))
        return tests

    @property
    def credential_hint(self) -> str:
        """If the view asks for a credential of its own, what may do in the place of ``headers``."""
        return ""

    # Calling it.

    def run(self, call: Call, submission: Submission) -> Result:
        watcher = FormWatcher(self.form_class, submission)
        visit = Visit(call, self.view, self.targets, self.options, watcher)
        visit.saved_as = self.saved_as
        self.prepare(visit)
        body = self.encode(submission.body) if self.has_body else None
        with visit.send(self.method, body) as request:
            self.check_answer(visit, request)
            return to_result(request)

    def prepare(self, visit: Visit) -> None:
        """Add to the submission what a browser would send untouched, and note what is missing."""

    @cached_property
    def saved_as(self) -> set[tuple[str, str]]:
        """The keys that the view looks up in the body itself, and the fields they may be for."""
        if not self.has_body:
            return set()
        keys = [*self.options.get("params", ()), *self.source.body_keys]
        return {*self.source.assignments, *zip(keys, keys, strict=True)}

    def encode(self, body: dict[str, Any]) -> Body:
        return json_body(body) if self.is_json else form_body(body)

    def check_answer(self, visit: Visit, request: ViewRequest) -> None:
        """Raise ``ToolError`` if the view refused or failed."""
        failures.check_exception(request)
        if (status := request.response.status_code) < 400 or status in (400, 422):
            visit.forms.check(redirected=300 <= status < 400)
        failures.check_response(request, has_acted=visit.forms.accepted)


def failing(test: Any) -> str:
    """Say what a user lacks whom a decorator's test refuses."""
    if test.__module__ not in STOCK_GUARDS:
        return "fails the view's own test"
    for held in wrappers.held_by(test).values():
        if isinstance(held, list | tuple | set):
            return f"lacks {' or '.join(held)}"
    return "is not staff" if ".admin." in test.__module__ else "is not signed in"


def is_routed(view: Any) -> bool:
    return any(wrappers.innermost(route.view) is view for route in all_routes())


def is_from_mixin(view: Any, *methods: str) -> bool:
    modules = (getattr(getattr(view, name, None), "__module__", "") for name in methods)
    return all(module == mixins.__name__ for module in modules)
