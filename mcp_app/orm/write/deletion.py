"""Deleting a record, and whatever depends on it."""

from collections.abc import Collection
from typing import Any

from django.contrib.admin.utils import NestedObjects
from django.db.models import Model

from mcp_app.core.context import Call, Context
from mcp_app.core.questions import Elicit
from mcp_app.exceptions import Forbidden, ToolError
from mcp_app.orm.fields.output import as_json
from mcp_app.orm.fields.values import key_text
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.write import history, writes


def delete(call: Call, model: Any, pk: Any) -> dict[str, Any]:
    request = call.request
    with writes.writing(request, model, "delete") as (access, scope):
        instance = writes.lock(scope, pk)
        if not scope.resource.has_delete_permission(request, instance):
            raise Forbidden(f"You may not delete this {scope.name}.")
        counts = cascade(access, scope, instance)
        key = instance.pk
        others = ", ".join(f"{count} of {name}" for name, count in counts.items())
        question = f"Delete {scope.name} {key_text(key)}{others and f', and with it {others}'}?"
        context = Context(call)
        if context.can_ask(Elicit(question)) and not context.elicit(question):
            raise ToolError("The user did not confirm, so nothing was deleted.")
        history.log(request, instance, "DELETION")
        scope.resource.delete_model(request, instance)
    deleted = {scope.name: 1 + counts.pop(scope.name, 0)} | counts
    return {"model": scope.name, "pk": as_json(key), "deleted": deleted}


def cascade(access: Access, scope: Scope, instance: Model) -> dict[str, int]:
    """Check the other rows that would go too, and count those that the caller may see."""
    collector = NestedObjects(using=scope.db, origin=instance)
    collector.collect([instance])
    if collector.protected:
        kinds = {access.get(type(row)) for row in collector.protected if is_visible(access, row)}
        names = " and ".join(sorted(kind.name for kind in kinds if kind)) or "other models"
        raise ToolError(f"Records of {names} protect this {scope.name}. Delete or move them first.")
    counts = {}
    collected: dict[Any, Any] = collector.model_objs
    for model, found in collected.items():
        rows = [row for row in found if not is_part_of_another(row, instance, collected)]
        if model._meta.auto_created or not rows:
            continue
        if not may_delete(access, model, rows):
            what = model._meta.label_lower if is_visible(access, *rows) else "other records"
            raise Forbidden(f"This would also delete {what}, which you may not delete.")
        if access.get(model):
            counts[model._meta.label_lower] = len(rows)
    return dict(sorted(counts.items()))


def is_part_of_another(row: Model, instance: Model, collected: dict[Any, Any]) -> bool:
    """Whether this is the record itself, or only the parent table's half of a child's record."""
    if isinstance(instance, row._meta.concrete_model or ()) and row.pk == instance.pk:
        return True
    return any(
        model(pk=row.pk) in rows
        for model, rows in collected.items()
        if type(row) in model._meta.all_parents and model._meta.concrete_model is not type(row)
    )


def is_visible(access: Access, *rows: Model) -> bool:
    scope = access.get(type(rows[0]))
    return scope is not None and are_within(scope, rows)


def are_within(scope: Scope, rows: Collection[Model]) -> bool:
    found = scope.in_bulk([row.pk for row in rows])
    return all(row.pk in found for row in rows)


def may_delete(access: Access, model: type[Model], rows: Collection[Model]) -> bool:
    scope = access.behind(model)
    return all(scope.resource.has_delete_permission(access.request, row) for row in rows) and (
        scope.component is None or are_within(scope, rows)
    )
