"""One model's own table, with values exactly as the database holds them.

Managers and fields are left out on purpose. A manager may hide rows, and a field's round trip may
change a value, but what is put back must be what was there.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any

from django.apps import apps
from django.db import connections
from django.db.models import CheckConstraint, JSONField, ManyToOneRel, Model
from django.utils.functional import cached_property

from mcp_app.core.changes.statements import unquote
from mcp_app.inputs.secrets import is_secret_field

Key = tuple[Any, ...]
Image = dict[str, Any]  # A row's values by their fields' ``attname``.

MAX_PARAMETERS = 900
ROWS_PER_INSERT = 100
UNBOUNDED = {"ArrayField", "BinaryField", "JSONField", "TextField"}
# PostgreSQL's other types, such as arrays and ranges, are handled as their text.
PLAIN_TYPE = re.compile(
    r"(smallint|integer|bigint|varchar|text|boolean|numeric|double|date\b|time|interval|uuid|bytea"
    r"|jsonb)[^\[]*"
)


@lru_cache(maxsize=1024)
def find_model(table: str) -> type[Model] | None:
    """An unmanaged model may share a table with the model that owns it, which then wins."""
    models = [
        model
        for model in apps.get_models(include_auto_created=True)
        if not model._meta.proxy and unquote(model._meta.db_table) == table
    ]
    return max(models, key=lambda model: model._meta.managed, default=None)


@cache
def lineage(model: Any) -> list[Any]:
    """Return the models whose tables hold one record, its own first."""
    return [model._meta.concrete_model, *model._meta.concrete_model._meta.get_parent_list()]


@cache
def root_of(model: Any) -> Any:
    """Proxies, children and parents of a model share its rows, and their keys."""
    while model._meta.pk.is_relation and model._meta.pk.remote_field.parent_link:
        model = model._meta.pk.related_model
    return model._meta.concrete_model


class Table:
    def __init__(self, model: type[Model], using: str):
        self.model = model
        self.using = using
        self.label = model._meta.label_lower
        self.fields: dict[str, Any] = {f.attname: f for f in model._meta.local_concrete_fields}
        self.key_names = [field.attname for field in model._meta.pk_fields]
        self.key_columns = [self.fields[name].column for name in self.key_names]
        self.quote: Callable[[str], str] = cache(self.connection.ops.quote_name)
        self.name = self.quote(model._meta.db_table)
        self.selection = ", ".join(map(self.select_column, self.fields))

    @property
    def connection(self) -> Any:
        return connections[self.using]

    def select_column(self, name: str) -> str:
        column = f"{self.name}.{self.quote(self.fields[name].column)}"
        if self.connection.vendor == "sqlite":
            return f"+{column}"  # An expression has no declared type for the driver to convert to.
        return f"{column}::text" if name in self.text_types else column

    @cached_property
    def text_types(self) -> dict[str, str]:
        if self.connection.vendor != "postgresql":
            return {}
        types = {
            name: (field.output_field if field.generated else field).db_type(self.connection)
            for name, field in self.fields.items()
        }
        return {name: kind for name, kind in types.items() if not PLAIN_TYPE.fullmatch(kind or "")}

    @cached_property
    def unique_columns(self) -> list[list[str]]:
        opts = self.model._meta
        groups = [
            self.key_names,
            *([name] for name, field in self.fields.items() if field.unique),
            *opts.unique_together,
            *(getattr(constraint, "fields", ()) for constraint in opts.constraints),
        ]
        fields: Any = opts.get_field
        return [[fields(name).column for name in group] for group in groups if group]

    @cached_property
    def constrained(self) -> list[str]:
        """The fields for which it matters in what order rows are written."""
        rules = (c for c in self.model._meta.constraints if not isinstance(c, CheckConstraint))
        if any(getattr(rule, "condition", 0) or getattr(rule, "expressions", 0) for rule in rules):
            return list(self.fields)
        unique = set(chain.from_iterable(self.unique_columns))
        return [
            n for n, field in self.fields.items() if field.is_relation or field.column in unique
        ]

    def key_of(self, image: Image) -> Key:
        return tuple(map(image.__getitem__, self.key_names))

    def keys_for(self, pks: Iterable[Any]) -> list[Key]:
        """Return primary keys as parameters."""
        connection, fields = self.connection, [self.fields[name] for name in self.key_names]
        rows = (zip(fields, pk if fields[1:] else [pk], strict=True) for pk in pks)
        return [tuple([f.get_db_prep_value(part, connection) for f, part in row]) for row in rows]

    def key_for(self, pk: Any) -> Key:
        return self.keys_for([pk])[0]

    def select(
        self, source: str, params: Any, *, limit: int | None = None, lock: bool = False
    ) -> list[Image]:
        connection = self.connection
        sql = f"SELECT {self.selection} FROM {source}"
        if limit is not None:
            sql += f" LIMIT {limit:d}"
        if lock:
            sql += self.locking
        with connection.cursor() as cursor:
            cursor.execute(sql, params)
            return [dict(zip(self.fields, row, strict=True)) for row in cursor.fetchall()]

    def weigh(self, source: str, params: Any, limit: int) -> int:
        """Return the size of the values that can be of any size, in these rows."""
        if not self.lengths:
            return 0
        with self.connection.cursor() as cursor:
            sizes = f"SELECT {self.lengths} AS size FROM {source} LIMIT {limit:d}"
            cursor.execute(f"SELECT SUM(size) FROM ({sizes}) sizes", params)
            return int(cursor.fetchone()[0] or 0)

    def size(self, keys: Sequence[Key]) -> int:
        sources = self.sources(self.key_columns, keys) if self.lengths else ()
        return sum(self.weigh(source, params, len(keys)) for source, params in sources)

    @cached_property
    def lengths(self) -> str:
        cast = "::text" if self.connection.vendor == "postgresql" else ""
        return " + ".join(
            f"COALESCE(LENGTH({self.name}.{self.quote(field.column)}{cast}), 0)"
            for field in self.fields.values()
            if field.get_internal_type() in UNBOUNDED
        )

    def matching(
        self, columns: Sequence[str], values: Sequence[Key], **options: Any
    ) -> Iterator[Image]:
        """Yield the rows whose ``columns`` hold one of these tuples of values."""
        for source, params in self.sources(columns, values):
            yield from self.select(source, params, **options)

    def sources(self, columns: Sequence[str], values: Sequence[Key]) -> Iterator[tuple[str, Any]]:
        size = MAX_PARAMETERS // len(columns)
        for start in range(0, len(values), size):
            chunk = values[start : start + size]
            if len(columns) == 1:
                where = f"{self.quote(columns[0])} IN ({', '.join(['%s'] * len(chunk))})"
            else:
                where = " OR ".join([f"({self.equal(columns)})"] * len(chunk))
            yield f"{self.name} WHERE {where}", list(chain(*chunk))

    def lock(self, keys: Sequence[Key]) -> int:
        """Lock rows, in an order that lets no two callers deadlock, and weigh them."""
        size, order = 0, ", ".join(map(self.quote, self.key_columns))
        with self.connection.cursor() as cursor:
            for source, params in self.sources(self.key_columns, sorted(keys, key=str)):
                sql = f"SELECT {self.lengths or 0} FROM {source} ORDER BY {order}{self.locking}"
                cursor.execute(sql, params)
                size += sum(length for (length,) in cursor.fetchall())
        return size

    @cached_property
    def locking(self) -> str:
        # PostgreSQL's weaker lock is the one that an UPDATE takes: others can refer to the row.
        clauses = {"postgresql": " FOR NO KEY UPDATE", "sqlite": ""}
        return clauses.get(self.connection.vendor, " FOR UPDATE")

    def equal(self, columns: Sequence[str], joint: str = " AND ") -> str:
        return joint.join(f"{self.quote(column)} = %s" for column in columns)

    def read(self, keys: Sequence[Key], *, lock: bool = False) -> dict[Key, Image]:
        return {self.key_of(row): row for row in self.matching(self.key_columns, keys, lock=lock)}

    def write(self, key: Key, image: Image | None, *, exists: bool) -> None:
        """Make the row hold these values; with None, delete it."""
        where = f"WHERE {self.equal(self.key_columns)}"
        values = {
            self.fields[name].column: value
            for name, value in (image or {}).items()
            if not self.fields[name].generated and not (exists and name in self.key_names)
        }
        with self.connection.cursor() as cursor:
            if image is None:
                cursor.execute(f"DELETE FROM {self.name} {where}", key)
            elif not exists:
                columns, marks = ", ".join(map(self.quote, values)), ", ".join(["%s"] * len(values))
                sql = f"INSERT INTO {self.name} ({columns}) VALUES ({marks})"
                cursor.execute(sql, list(values.values()))
            elif values:
                sql = f"UPDATE {self.name} SET {self.equal(list(values), ', ')} {where}"
                cursor.execute(sql, [*values.values(), *key])

    def insert(self, shared: Image, rows: Sequence[Image]) -> None:
        """Add many rows, at a tenth of the cost of ``bulk_create()``, which compiles each value.

        ``shared`` has Python values, and ``rows`` must have only text and numbers.
        """
        connection = self.connection
        same = [self.fields[name].get_db_prep_save(shared[name], connection) for name in shared]
        for start in range(0, len(rows), ROWS_PER_INSERT):
            chunk = rows[start : start + ROWS_PER_INSERT]
            columns = [self.quote(self.fields[name].column) for name in (*shared, *chunk[0])]
            marks = ", ".join([f"({', '.join(['%s'] * len(columns))})"] * len(chunk))
            with connection.cursor() as cursor:
                sql = f"INSERT INTO {self.name} ({', '.join(columns)}) VALUES {marks}"
                cursor.execute(sql, [value for row in chunk for value in (*same, *row.values())])

    @cached_property
    def converters(self) -> dict[str, tuple[Any, list[Any]]]:
        connection = self.connection
        columns = {name: f.get_col(self.model._meta.db_table) for name, f in self.fields.items()}
        return {
            name: (
                column,
                connection.ops.get_db_converters(column) + column.get_db_converters(connection),
            )
            for name, column in columns.items()
        }

    def to_python(self, name: str, value: Any) -> Any:
        """Return what a model instance would hold for a stored value."""
        if name in self.text_types and value is not None:
            with self.connection.cursor() as cursor:
                cursor.execute(f"SELECT %s::{self.text_types[name]}", [value])
                (value,) = cursor.fetchone()
        column, converters = self.converters[name]
        for convert in converters:
            value = convert(value, column, self.connection)
        return value

    def pk_of(self, key: Key) -> Any:
        parts = tuple(map(self.to_python, self.key_names, key))
        return parts if parts[1:] else parts[0]

    def differences(self, before: Image, after: Image) -> list[str]:
        def is_reworded(name: str) -> bool:
            """An encrypted field, for one, is stored differently by each save."""
            field = self.fields[name]
            if not hasattr(field, "from_db_value") or isinstance(field, JSONField):
                return False
            return bool(self.to_python(name, before[name]) == self.to_python(name, after[name]))

        return [name for name in before if before[name] != after[name] and not is_reworded(name)]

    @cached_property
    def referrers(self) -> list[Any]:
        """The foreign keys that point at this table."""
        relations: Any = self.model._meta.get_fields(include_parents=False, include_hidden=True)
        return [r.field for r in relations if isinstance(r, ManyToOneRel) and r.field.column]

    @property
    def holds_rows(self) -> bool:
        """An unmanaged model may stand for a view, or for nothing in this database."""
        opts = self.model._meta
        is_sure = opts.managed or "." in opts.db_table
        introspection = self.connection.introspection
        return is_sure or unquote(opts.db_table) in introspection.table_names()

    @cached_property
    def has_other_columns(self) -> bool:
        """An unmanaged model may name only some of its table's."""
        if self.model._meta.managed:
            return False
        with self.connection.cursor() as cursor:
            cursor.execute(f"SELECT * FROM {self.name} LIMIT 0")
            return len(cursor.description) > len(self.fields)

    @property
    def has_secret_key(self) -> bool:
        return not self.secrets.isdisjoint(self.key_names)

    @cached_property
    def secrets(self) -> set[str]:
        return {name for name, field in self.fields.items() if is_secret_field(field)}


@cache
def table_of(model: Any, using: str) -> Table:
    return Table(model._meta.concrete_model or model, using)
