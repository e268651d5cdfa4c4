"""The few one-row statements that every job makes.

The ORM takes ten times longer to build these than the database takes to run them.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any, Generic, TypeVar

from django.db import connections
from django.db.models import Model
from django.db.models.constants import OnConflict

from mcp_app.runtime import sqlite

M = TypeVar("M", bound=Model)
Names = tuple[str, ...]


class Row(Generic[M]):
    """The row, if there is one, whose fields equal these values."""

    def __init__(self, model: type[M], alias: str, **equal: Any):
        self.model = model
        self.connection: Any = connections[alias]
        self.equal = equal

    def get(self, *deferred: str) -> M | None:
        alias = self.connection.alias
        sql, names, compiler, converters = select(self.model, alias, deferred, tuple(self.equal))
        with self.connection.cursor() as cursor:
            cursor.execute(sql, self.adapt(self.equal))
            found = list(compiler.apply_converters(cursor.fetchall(), converters))
        return self.model.from_db(alias, names, found[0]) if found else None

    def update(self, **values: Any) -> bool:
        sql = update(self.model, self.connection.alias, tuple(values), tuple(self.equal))
        return self.write(sql, self.adapt(values) + self.adapt(self.equal))

    def insert(self, instance: M) -> bool:
        """Return False if a unique value is taken."""
        fields = self.model._meta.concrete_fields
        values = {field.name: getattr(instance, field.name) for field in fields}
        return self.write(insert(self.model, self.connection.alias), self.adapt(values))

    def adapt(self, values: Mapping[str, Any]) -> list[Any]:
        field: Any = self.model._meta.get_field
        return [field(name).get_db_prep_save(v, self.connection) for name, v in values.items()]

    def write(self, sql: str, params: list[Any]) -> bool:
        """One statement is a transaction of its own, which holds no lock while Python runs."""
        with self.connection.cursor() as cursor:
            sqlite.when_free(self.connection, lambda: cursor.execute(sql, params))
            return bool(cursor.rowcount)


def pairs(alias: str, names: Names, separator: str = " AND ") -> str:
    return separator.join(f"{connections[alias].ops.quote_name(name)} = %s" for name in names)


@cache
def select(model: type[Model], alias: str, deferred: Names, equal: Names) -> tuple[Any, ...]:
    compiler: Any = model._base_manager.defer(*deferred).query.get_compiler(alias)
    sql, _ = compiler.as_sql()
    columns = [column for column, _, _ in compiler.select]
    names = [column.target.attname for column in columns]
    return f"{sql} WHERE {pairs(alias, equal)}", names, compiler, compiler.get_converters(columns)


@cache
def update(model: type[Model], alias: str, names: Names, equal: Names) -> str:
    table = connections[alias].ops.quote_name(model._meta.db_table)
    return f"UPDATE {table} SET {pairs(alias, names, ', ')} WHERE {pairs(alias, equal)}"


@cache
def insert(model: type[Model], alias: str) -> str:
    ops: Any = connections[alias].ops
    fields = model._meta.concrete_fields
    parts = [
        ops.insert_statement(on_conflict=OnConflict.IGNORE),
        ops.quote_name(model._meta.db_table),
        f"({', '.join(ops.quote_name(field.name) for field in fields)})",
        f"VALUES ({', '.join(['%s'] * len(fields))})",
        ops.on_conflict_suffix_sql(fields, OnConflict.IGNORE, (), ()),
    ]
    return " ".join(parts)
