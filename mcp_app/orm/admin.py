"""``mcp.admin(site)``: a model as its ``ModelAdmin`` shows it to the same user."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import QuerySet
from django.utils.functional import SimpleLazyObject

from mcp_app.conf import conf
from mcp_app.core.components import Component
from mcp_app.exceptions import ToolError
from mcp_app.inputs.secrets import is_secret_field, is_secret_name
from mcp_app.lazy import LazyModule
from mcp_app.orm import subscriptions
from mcp_app.orm.components import docstring, expose
from mcp_app.orm.policy.members import find_field, key_members
from mcp_app.orm.resources import OPERATIONS, ModelResource
from mcp_app.runtime.request import MCPRequest

admin_utils = LazyModule("django.contrib.admin.utils")


class NeedsRow(BaseException):
    """A permission method looked at its object. No ``except Exception`` may swallow this."""


def refuse_to_load() -> None:
    raise NeedsRow


class AdminResource(ModelResource):
    def __init__(self, model_admin: Any, operations: Sequence[str]):
        super().__init__(model_admin.model)
        self.admin = model_admin
        self.operations = operations

    def get_queryset(self, request: MCPRequest) -> QuerySet[Any]:
        """The admin also asks for permission row by row; where that matters, so must we."""
        queryset: QuerySet[Any] = self.admin.get_queryset(request)
        may_view = self.admin.has_view_or_change_permission
        if not may_view(request):  # Then the gate hides it, and its rows serve only as links.
            return queryset
        try:
            return (
                queryset if may_view(request, SimpleLazyObject(refuse_to_load)) else queryset.none()
            )
        except NeedsRow:
            rows = list(queryset[: 10 * conf.MAX_ROWS + 1])
        if len(rows) > 10 * conf.MAX_ROWS:
            raise ToolError(
                f"{self.model._meta.label_lower} has too many rows to check permission on each. "
                "The project must declare it with mcp.model() and get_queryset()."
            )
        return queryset.filter(pk__in=[row.pk for row in rows if may_view(request, row)])

    def get_fields(self, request: MCPRequest) -> Sequence[str]:
        memo = request.caller.memo  # The admin builds a form to answer.
        if self not in memo:
            keys = [member.name for member in key_members(self.model)]
            in_form = admin_utils.flatten_fieldsets(self.admin.get_fieldsets(request))
            shown = [*keys, *in_form, *self.admin.get_list_display(request)]
            names = [name for name in dict.fromkeys(shown) if self.is_data(name)]
            memo[self] = [*names, *self.inline_names(request)]
        fields: list[str] = memo[self]
        return fields

    def is_data(self, name: Any) -> bool:
        """Leave out secrets, and the admin's own columns, which are HTML or hide a field."""
        if not isinstance(name, str) or "__" in name:
            return False
        if field := find_field(self.model, name):
            return not is_secret_field(field)
        return not (is_secret_name(name) or hasattr(self.admin, name)) and isinstance(
            getattr(self.model, name, None), property
        )

    def inline_names(self, request: MCPRequest) -> Iterator[str]:
        for inline in self.admin.get_inline_instances(request):
            for relation in self.model._meta.related_objects:
                is_named = getattr(inline, "fk_name", None) in (None, relation.field.name)
                if relation.related_model is inline.model and is_named:
                    yield relation.name

    def get_search_fields(self, request: MCPRequest) -> Sequence[str]:
        return list(self.admin.get_search_fields(request))

    def get_writable_fields(self, request: MCPRequest, obj: Any = None) -> Sequence[str]:
        return [name for name in self.get_form(request, obj).base_fields if self.is_data(name)]

    def get_form(self, request: MCPRequest, obj: Any = None) -> Any:
        return self.admin.get_form(request, obj, change=obj is not None)

    def has_view_permission(self, request: MCPRequest) -> bool:
        return bool(
            self.admin.admin_site.has_permission(request)
            and self.admin.has_view_or_change_permission(request)
        )

    def has_add_permission(self, request: MCPRequest) -> bool:
        return bool(self.admin.has_add_permission(request))

    def has_change_permission(self, request: MCPRequest, obj: Any = None) -> bool:
        return bool(self.admin.has_change_permission(request, obj))

    def has_delete_permission(self, request: MCPRequest, obj: Any = None) -> bool:
        return bool(self.admin.has_delete_permission(request, obj))

    def save_model(self, request: MCPRequest, obj: Any, form: Any, change: bool) -> None:
        self.admin.save_model(request, obj, form, change)

    def save_related(self, request: MCPRequest, form: Any, change: bool) -> None:
        self.admin.save_related(request, form, [], change)

    def delete_model(self, request: MCPRequest, obj: Any) -> None:
        self.admin.delete_model(request, obj)


def admin_components(
    site: Any, /, *, operations: Sequence[str] = tuple(OPERATIONS), **options: Any
) -> Iterator[Component]:
    """Start announcing changes now, in every process; the components are made when iterated."""
    subscriptions.listen(site._registry)
    return expose_site(site, operations, options)


def expose_site(site: Any, operations: Sequence[str], options: Any) -> Iterator[Component]:
    """Every model, and each of its writes, starts switched off."""
    for model, model_admin in site._registry.items():
        if model._meta.app_label != "mcp_app":  # A caller must not reach its own controls.
            defaults = {"enabled": False, "description": docstring(model)}
            resource = AdminResource(model_admin, operations)
            yield from expose(resource, source=type(model_admin), **defaults | options)
