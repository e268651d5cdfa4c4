"""The few one-row statements that every job makes.

The ORM takes ten times longer to build these than the database takes to run them.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Generic, TypeVar

from django.db import connections
from django.db.models import Model
from django.db.models.constants import OnConflict

M = TypeVar("M", bound=Model)


class Row(Generic[M]):
    """The row, if there is one, whose fields equal these values."""

    def __init__(self, model: type[M], alias: str, **equal: Any):
        self.model = model
        self.connection: Any = connections[alias]
        self.equal = equal

    def get(self, *deferred: str) -> M | None:
        alias = self.connection.alias
        select, names, compiler, converters = selection(self.model, alias, deferred)
        with self.connection.cursor() as cursor:
            cursor.execute(f"{select} WHERE {self.pairs(self.equal)}", self.adapt(self.equal))
            found = list(compiler.apply_converters(cursor.fetchall(), converters))
        return self.model.from_db(alias, names, found[0]) if found else None

    def update(self, **values: Any) -> bool:
        sql = f"UPDATE {self.table} SET {self.pairs(values, ', ')} WHERE {self.pairs(self.equal)}"
        return self.write(sql, self.adapt(values) + self.adapt(self.equal))

    def insert(self, instance: M) -> bool:
        """Return False if a unique value is taken."""
        ops, fields = self.connection.ops, self.model._meta.concrete_fields
        values = {field.name: getattr(instance, field.name) for field in fields}
        parts = [
            ops.insert_statement(on_conflict=OnConflict.IGNORE),
            f"{self.table} ({', '.join(map(ops.quote_name, values))})",
            f"VALUES ({', '.join(['%s'] * len(values))})",
            ops.on_conflict_suffix_sql(fields, OnConflict.IGNORE, (), ()),
        ]
        return self.write(" ".join(parts), self.adapt(values))

    @property
    def table(self) -> str:
        return str(self.connection.ops.quote_name(self.model._meta.db_table))

    def pairs(self, names: Iterable[str], separator: str = " AND ") -> str:
        return separator.join(f"{self.connection.ops.quote_name(name)} = %s" for name in names)

    def adapt(self, values: Mapping[str, Any]) -> list[Any]:
        field: Any = self.model._meta.get_field
        return [field(name).get_db_prep_save(v, self.connection) for name, v in values.items()]

    def write(self, sql: str, params: list[Any]) -> bool:
        with self.connection.cursor() as cursor:
            cursor.execute(sql, params)
            return bool(cursor.rowcount)


@cache
def selection(model: type[Model], alias: str, deferred: tuple[str, ...]) -> tuple[Any, ...]:
    compiler: Any = model._base_manager.defer(*deferred).query.get_compiler(alias)
    sql, _ = compiler.as_sql()
    columns = [column for column, _, _ in compiler.select]
    names = [column.target.attname for column in columns]
    return sql, names, compiler, compiler.get_converters(columns)
