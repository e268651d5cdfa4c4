"""Updating a row of a model that has nothing but Django's own code in its way.

``save()`` builds and compiles a query for every column of every row, which is most of what a large
batch costs. Where nothing could tell the difference, the statement is written directly.
"""

from collections.abc import Iterable
from typing import Any

from django.db import router
from django.db.models import FileField, Manager, Model, signals

from mcp_app.core.changes.tables import lineage, table_of
from mcp_app.orm.fields.kinds import has_descriptor, is_djangos
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.resources import overrides


def saves_plainly(scope: Scope) -> bool:
    model = scope.model
    methods = [name for name in dir(Model) if name.startswith(("save", "_save", "_do_", "clean"))]
    return (
        scope.source.has_stock_rows
        and len(lineage(model)) == 1
        and type(model._base_manager) is Manager
        and not router.routers
        and all(getattr(model, name) is getattr(Model, name) for name in methods)
        and all(map(is_plain, model._meta.concrete_fields))
        and not signals.pre_save.has_listeners(model)  # A receiver may set any field.
        and not overrides(scope.resource, "save_model")
    )


def is_plain(field: Any) -> bool:
    has_own_sql = any(hasattr(field, name) for name in ("get_placeholder", "get_placeholder_sql"))
    is_special = has_own_sql or has_descriptor(field) or isinstance(field, FileField)
    return is_djangos(type(field)) and not is_special


def update(scope: Scope, row: Model, sent: Iterable[Any]) -> None:
    table = table_of(scope.model, scope.db)
    stamps = [field for field in row._meta.concrete_fields if getattr(field, "auto_now", False)]
    connection = table.connection
    values = {
        field.attname: field.get_db_prep_save(field.pre_save(row, False), connection)
        for field in (*sent, *stamps)
    }
    table.write(table.key_for(row.pk), values, exists=True)
    signals.post_save.send(
        type(row), instance=row, created=False, update_fields=None, raw=False, using=scope.db
    )
