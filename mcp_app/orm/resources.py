"""The class that a project subclasses to say how a model is exposed."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from django.contrib.auth import get_permission_codename
from django.core.exceptions import ObjectDoesNotExist
from django.db.models import Model, QuerySet

from mcp_app.runtime.request import MCPRequest

# Each with the hook that permits it.
OPERATIONS = {
    "create": "has_add_permission",
    "update": "has_change_permission",
    "delete": "has_delete_permission",
}

# The default of ``scoped_by``, since None says "every row" on purpose.
UNDECLARED: Sequence[str] = []


def permission_name(model: type[Model], action: str) -> str:
    return f"{model._meta.app_label}.{get_permission_codename(action, model._meta)}"


class ModelResource:
    """Which fields and rows of a model a caller may read, and which writes they may make.

    One instance serves every request, so it must keep no state.
    """

    fields: Sequence[str] | Literal["__all__"] = ()
    exclude: Sequence[str] = ()
    masked_fields: Sequence[str] = ()
    scoped_by: str | Sequence[str] | None = UNDECLARED
    hides_rows_in_python: bool | None = None
    metrics: Mapping[str, str] = {}
    search_fields: Sequence[str] = ()
    operations: Sequence[str] = ()
    approval: Sequence[str] = ()
    writable_fields: Sequence[str] = ()
    form: Any = None

    def __init__(self, model: type[Model]):
        self.model = model

    @property
    def restricts_rows(self) -> bool:
        """Whether some callers may not see some rows, so that models below it need a scope."""
        return bool(self.scoped_by) or overrides(self, "get_queryset")

    def get_queryset(self, request: MCPRequest) -> QuerySet[Any]:
        """Return the rows that exist, as far as this caller can tell."""
        return self.model._default_manager.all()

    def get_fields(self, request: MCPRequest) -> Sequence[str]:
        return self.fields

    def get_search_fields(self, request: MCPRequest) -> Sequence[str]:
        return self.search_fields

    def get_writable_fields(self, request: MCPRequest, obj: Any = None) -> Sequence[str]:
        return self.writable_fields

    def get_changeable_fields(self, request: MCPRequest) -> Sequence[str]:
        """Return what callers are told that they can update: by default, in a blank row."""
        try:
            return self.get_writable_fields(request, self.model())
        except (AttributeError, ObjectDoesNotExist, TypeError, ValueError):
            return self.get_writable_fields(request, None)

    def get_form(self, request: MCPRequest, obj: Any = None) -> Any:
        """Return a ``ModelForm`` class that validates writes, or None for the model's own rules."""
        return self.form

    def get_initial(self, request: MCPRequest) -> Mapping[str, Any]:
        """Return values that a new row starts with, such as its owner."""
        return {}

    def has_view_permission(self, request: MCPRequest) -> bool:
        """Decide for the whole model. Which rows can be viewed is up to ``get_queryset()``."""
        return request.has_perm(permission_name(self.model, "view"))

    def has_add_permission(self, request: MCPRequest) -> bool:
        return request.has_perm(permission_name(self.model, "add"))

    def has_change_permission(self, request: MCPRequest, obj: Any = None) -> bool:
        """Asked with None whether any row may be changed, and then with the row."""
        return request.has_perm(permission_name(self.model, "change"))

    def has_delete_permission(self, request: MCPRequest, obj: Any = None) -> bool:
        return request.has_perm(permission_name(self.model, "delete"))

    def save_model(self, request: MCPRequest, obj: Any, form: Any, change: bool) -> None:
        obj.save()

    def save_related(self, request: MCPRequest, form: Any, change: bool) -> None:
        """Save what a form holds beyond the row itself."""
        form.save_m2m()

    def delete_model(self, request: MCPRequest, obj: Any) -> None:
        obj.delete()


RESOURCE_OPTIONS = [
    name for name in dir(ModelResource) if name[0] != "_" and name != "restricts_rows"
]


def overrides(resource: ModelResource, hook: str) -> bool:
    """Whether a subclass, or a keyword of ``mcp.model()``, has replaced the hook."""
    return getattr(getattr(resource, hook), "__func__", None) is not getattr(ModelResource, hook)
