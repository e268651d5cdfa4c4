"""``mcp.admin(site)``: a model as its ``ModelAdmin`` shows it to the same user."""

import copy
import dis
import inspect
import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import chain
from typing import Any, TypeVar

from django import forms
from django.apps import apps
from django.contrib.admin.utils import flatten_fieldsets, quote
from django.db import InterfaceError, OperationalError
from django.db.models import Model, QuerySet
from django.urls import NoReverseMatch, ResolverMatch, reverse
from django.utils.functional import LazyObject, empty, lazy

from mcp_app.conf import conf
from mcp_app.core.components import Component
from mcp_app.exceptions import ToolError
from mcp_app.inputs.secrets import is_secret_field, is_secret_name
from mcp_app.orm.components import docstring, expose
from mcp_app.orm.fields.kinds import is_djangos
from mcp_app.orm.policy.members import find_field, key_members
from mcp_app.orm.resources import OPERATIONS, ModelResource
from mcp_app.runtime.failures import log_failure
from mcp_app.runtime.request import MCPRequest

logger = logging.getLogger("mcp_app.orm")

T = TypeVar("T")

MAX_CHANGE_PAGES = 200
MARKER = "mcpmarker"
VIEWS = ("add_view", "change_view", "changeform_view", "changelist_view")
LAYOUT = ("exclude", "fields", "fieldsets", "form", "inlines", "list_display", "readonly_fields")


class LookedAt(BaseException):
    """A hook read this attribute of a ``StandIn``. No ``except Exception`` may swallow it."""

    def __init__(self, name: str = ""):
        self.name = name


class StandIn(LazyObject):  # type: ignore[type-arg]
    """Stands for every row that has the same values as this one in the named attributes."""

    def __init__(self, row: Model | None = None, names: Collection[str] = ()):
        super().__init__()
        object.__setattr__(self, "read", lambda name: getattr(row, name))
        object.__setattr__(self, "names", names)

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        if self._wrapped is empty and name not in self.names:
            raise LookedAt(name)
        return self.read(name)

    def _setup(self) -> None:
        raise LookedAt


def ask(question: Callable[[Any], T], row: Model | None = None, names: Collection[str] = ()) -> T:
    stand_in = StandIn(row, names)
    try:
        return question(stand_in)
    finally:
        stand_in._wrapped = row  # It may outlive this in a traceback, which reporters inspect.


class TooManyKinds(Exception):
    pass


def ask_each_kind(rows: QuerySet[Any], question: Callable[[Any], T]) -> list[tuple[Model, T]]:
    """Put a question to one row of each kind that it tells apart, and so to all of them."""
    rows = rows.order_by()
    names: list[str] = []
    while True:
        kinds = at_most(rows.values(*names).distinct()) if names else [{}]
        samples = [row for kind in kinds for row in rows.filter(**kind)[:1]]
        samples = samples or [rows.model()]
        try:
            return [(row, ask(question, row, names)) for row in samples]
        except LookedAt as looked:
            if not is_plain_column(rows.model, looked.name):
                return [(row, question(row)) for row in at_most(rows) or samples]
            names.append(looked.name)


def is_plain_column(model: type[Model], name: str) -> bool:
    """Whether the database can tell its values apart, as it cannot if they are encrypted."""
    field = find_field(model, name)
    return field in model._meta.concrete_fields and not hasattr(field, "from_db_value")


def at_most(rows: QuerySet[Any, T]) -> list[T]:
    found = list(rows[: MAX_CHANGE_PAGES + 1])
    if len(found) > MAX_CHANGE_PAGES:
        raise TooManyKinds
    return found


def conceals(form: "forms.ModelForm[Any]", name: str) -> bool:
    """Whether the form has this input, but does not show the row's value in it."""
    if name not in form.fields:
        return False
    field = form.fields[name]
    if field.widget.is_hidden or isinstance(field.widget, forms.PasswordInput):
        return True
    if not isinstance(field, forms.CharField) or isinstance(field, forms.JSONField):
        return False
    stored = forms.model_to_dict(form.instance, [name]).get(name)
    if isinstance(stored, str) and stored and form[name].initial != stored:
        return True
    with suppress(Exception):  # A widget for structured text cannot show just any.
        return MARKER not in field.widget.render(name, MARKER)
    return False


@cache
def set_by_views(cls: type) -> list[str]:
    """Return the options that a ModelAdmin's views assign, which only running them would tell."""
    own = [base for base in cls.__mro__ if not is_djangos(base)]
    views = [inspect.unwrap(getattr(b, name)) for b in own for name in VIEWS if name in b.__dict__]
    steps = chain.from_iterable(map(dis.get_instructions, filter(inspect.isfunction, views)))
    return [step.argval for step in steps if step.opname == "STORE_ATTR" and step.argval in LAYOUT]


class AdminResource(ModelResource):
    scoped_by = None  # The ModelAdmin's queryset is its declaration.

    def __init__(self, model_admin: Any, operations: Sequence[str]):
        super().__init__(model_admin.model)
        self.admin = model_admin
        self.operations = operations

    @property
    def restricts_rows(self) -> bool:
        hooks = "get_queryset", "has_view_permission", "has_view_or_change_permission"
        modules = (
            getattr(self.admin, hook).__module__ for hook in (*hooks, "has_change_permission")
        )
        return not all(module.startswith("django.") for module in modules)

    def on_page(self, request: MCPRequest, page: str, obj: Any = None) -> Any:
        """Return the request as the admin's own view would get it, since hooks look at that."""
        opts, site = self.model._meta, self.admin.admin_site.name
        name = f"{opts.app_label}_{opts.model_name}_{page}"
        kwargs = {} if obj is None else {"object_id": lazy(lambda: quote(str(obj.pk)), str)()}
        visit: Any = copy.copy(request)
        visit.user, visit.method, visit.current_app = request.user, "GET", site
        view = getattr(self.admin, f"{page}_view")
        visit.resolver_match = ResolverMatch(view, (), kwargs, name, ["admin"], [site])
        with suppress(NoReverseMatch):
            key = "0" if type(obj) is StandIn else kwargs.get("object_id")
            visit.path = reverse(f"admin:{name}", args=[key] if key else [], current_app=site)
            visit.path_info = visit.path.removeprefix(request.script_name)
        return visit

    def on_form(self, request: MCPRequest, obj: Any) -> Any:
        return self.on_page(request, "add" if obj is None else "change", obj)

    @contextmanager
    def explaining(self, hooks: str) -> Iterator[None]:
        try:
            yield
        except (ToolError, OperationalError, InterfaceError):
            raise
        except Exception as error:
            name = type(self.admin).__name__
            reference = log_failure(logger, f"{name}'s {hooks}", error)
            raise ToolError(
                f"{self.model._meta.label_lower} is left out, since {name} cannot give its {hooks} "
                f"outside a browser (log entry {reference}). The project must declare it: "
                f"mcp.model({self.model.__name__}, fields=[...])."
            ) from None

    def get_queryset(self, request: MCPRequest) -> QuerySet[Any]:
        """The admin also asks for permission row by row; where that matters, so must we."""

        def may_view(row: Any) -> bool:
            page = self.on_page(request, "change", row)
            return bool(self.admin.has_view_or_change_permission(page, row))

        with self.explaining("rows"):
            page = self.on_page(request, "changelist")
            queryset: QuerySet[Any] = self.admin.get_queryset(page)
            if not self.admin.has_view_or_change_permission(page):
                return queryset  # The gate hides it, and its rows serve only as links.
            try:
                return queryset if ask(may_view) else queryset.none()
            except LookedAt:
                rows = list(queryset[: 10 * conf.MAX_ROWS + 1])
            if len(rows) > 10 * conf.MAX_ROWS:
                raise ToolError(
                    f"{self.model._meta.label_lower} has too many rows to check permission on "
                    "each. The project must declare it with mcp.model() and get_queryset()."
                )
            return queryset.filter(pk__in=[row.pk for row in rows if may_view(row)])

    def get_fields(self, request: MCPRequest) -> Sequence[str]:
        """Return what the list shows, and what the change page shows of every row."""
        memo = request.caller.memo  # The admin builds forms to answer.
        if self not in memo:
            with self.explaining("fields"):
                if options := set_by_views(self.admin.__class__):
                    raise TypeError(f"A view sets {options[0]!r}. Use get_{options[0]}() for that.")
                listed = self.admin.get_list_display(self.on_page(request, "changelist"))
                keys = [member.name for member in key_members(self.model)]
                first, *others = self.change_pages(request)
                shared = [name for name in first if all(name in page for page in others)]
                memo[self] = list(filter(self.is_data, dict.fromkeys([*keys, *shared, *listed])))
        fields: list[str] = memo[self]
        return fields

    def change_pages(self, request: MCPRequest) -> list[list[str]]:
        """Return the names that each kind of row has on its change page."""

        def layout(row: Any) -> tuple[list[str], Any]:
            page = self.on_page(request, "change", row)
            names = flatten_fieldsets(self.admin.get_fieldsets(page, row))
            form_class = self.admin.get_form(page, row, change=True, fields=names)
            return [*names, *self.inline_names(page, row)], form_class

        try:
            layouts = ask_each_kind(self.get_queryset(request), layout)
        except TooManyKinds:
            return [[]]
        pages = []
        for row, (names, form_class) in layouts:
            form = form_class(instance=None if row._state.adding else row)
            pages.append([name for name in names if not conceals(form, name)])
        return pages

    def is_data(self, name: Any) -> bool:
        """Leave out secrets, and the admin's own columns, which are HTML or hide a field."""
        if not isinstance(name, str) or "__" in name:
            return False
        if field := find_field(self.model, name):
            return not is_secret_field(field)
        return not (is_secret_name(name) or hasattr(self.admin, name)) and isinstance(
            getattr(self.model, name, None), property
        )

    def inline_names(self, page: Any, row: Any) -> Iterator[str]:
        for inline in self.admin.get_inline_instances(page, row):
            for relation in self.model._meta.related_objects:
                is_named = getattr(inline, "fk_name", None) in (None, relation.field.name)
                if relation.related_model is inline.model and is_named:
                    yield relation.name

    def get_search_fields(self, request: MCPRequest) -> Sequence[str]:
        with self.explaining("search fields"):
            return list(self.admin.get_search_fields(self.on_page(request, "changelist")))

    def get_writable_fields(self, request: MCPRequest, obj: Any = None) -> Sequence[str]:
        names = self.inputs(request, obj)
        return (
            names if obj is None else [n for n in self.get_changeable_fields(request) if n in names]
        )

    def get_changeable_fields(self, request: MCPRequest) -> Sequence[str]:
        """Return the inputs of any row's change page. No other field can be updated."""
        memo, key = request.caller.memo, (self, "changeable")
        if key not in memo:
            with self.explaining("form"):
                rows, inputs = self.get_queryset(request), partial(self.inputs, request)
                try:
                    pages = [names for _, names in ask_each_kind(rows, inputs)]
                except TooManyKinds:
                    pages = list(map(inputs, rows[:MAX_CHANGE_PAGES]))
            memo[key] = list(dict.fromkeys(name for names in pages for name in names))
        fields: list[str] = memo[key]
        return fields

    def inputs(self, request: MCPRequest, obj: Any) -> list[str]:
        fields = self.get_form(request, obj).base_fields.items()
        return [name for name, field in fields if self.is_data(name) and not field.disabled]

    def get_form(self, request: MCPRequest, obj: Any = None) -> Any:
        with self.explaining("form"):
            page = self.on_form(request, obj)
            names = flatten_fieldsets(self.admin.get_fieldsets(page, obj))
            return self.admin.get_form(page, obj, change=obj is not None, fields=names)

    def has_view_permission(self, request: MCPRequest) -> bool:
        page = self.on_page(request, "changelist")
        return bool(
            self.admin.admin_site.has_permission(page)
            and self.admin.has_view_or_change_permission(page)
        )

    def has_add_permission(self, request: MCPRequest) -> bool:
        return bool(self.admin.has_add_permission(self.on_page(request, "add")))

    def has_change_permission(self, request: MCPRequest, obj: Any = None) -> bool:
        page = self.on_page(request, "changelist" if obj is None else "change", obj)
        return bool(self.admin.has_change_permission(page, obj))

    def has_delete_permission(self, request: MCPRequest, obj: Any = None) -> bool:
        page = self.on_page(request, "changelist" if obj is None else "delete", obj)
        return bool(self.admin.has_delete_permission(page, obj))

    def save_model(self, request: MCPRequest, obj: Any, form: Any, change: bool) -> None:
        self.admin.save_model(self.on_form(request, obj if change else None), obj, form, change)

    def save_related(self, request: MCPRequest, form: Any, change: bool) -> None:
        page = self.on_form(request, form.instance if change else None)
        self.admin.save_related(page, form, [], change)

    def delete_model(self, request: MCPRequest, obj: Any) -> None:
        self.admin.delete_model(self.on_page(request, "delete", obj), obj)


def admin_components(
    site: Any, /, *, operations: Sequence[str] = tuple(OPERATIONS), **options: Any
) -> Iterator[Component]:
    """Start announcing changes now, in every process; the components are made when iterated."""
    return expose_site(site, operations, options)


def expose_site(site: Any, operations: Sequence[str], options: Any) -> Iterator[Component]:
    """Every model, and each of its writes, starts switched off."""
    for model in apps.get_models():
        # A caller must not reach its own controls.
        if site.is_registered(model) and model._meta.app_label != "mcp_app":
            model_admin = site.get_model_admin(model)
            defaults = {"enabled": False, "description": docstring(model)}
            resource = AdminResource(model_admin, operations)
            yield from expose(resource, source=type(model_admin), **defaults | options)
