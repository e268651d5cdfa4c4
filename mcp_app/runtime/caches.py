"""The two things that are kept between requests: rows, for a moment, and compiled SQL."""

from collections.abc import Callable, Hashable, Sequence
from time import monotonic
from typing import Any, Generic, TypeVar

from django.db import connections
from django.db.models import Expression, Field, QuerySet

from mcp_app.runtime import mode, tenants

T = TypeVar("T")

MAX_ENTRIES = 10_000


class BriefCache(Generic[T]):
    """Each tenant's values, up to ``lifetime`` seconds stale from before they were read."""

    def __init__(self, lifetime: float):
        self.lifetime = lifetime
        self.entries: dict[Hashable, tuple[float, T]] = {}

    def get(self, key: Hashable, load: Callable[..., T], *args: Any) -> T:
        if not mode.is_serving():
            return load(*args)
        now, entries, key = monotonic(), self.entries, (tenants.current().name, key)
        entry = entries.get(key)
        if entry is not None and now < entry[0]:
            return entry[1]
        value = load(*args)
        if len(entries) >= MAX_ENTRIES:
            entries.clear()
        entries[key] = (now + self.lifetime, value)
        return value

    def discard(self, key: Hashable) -> None:
        self.entries.pop((tenants.current().name, key), None)

    def clear(self, **kwargs: Any) -> None:
        # A new dict, so that a load under way cannot put its stale value back.
        self.entries = {}


class Parameter(Expression):
    """Stands for an argument while a ``Prepared`` query is compiled."""

    def __init__(self, position: int):
        super().__init__(Field())
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", (self,)


class Prepared:
    """A ``values_list()`` that every request runs. Compiling it takes ten times as long as that.

    ``build`` makes it from expressions that stand for the arguments, and from nothing else that
    varies. Arguments are given as the database takes them.
    """

    def __init__(self, build: Callable[..., QuerySet[Any, Any]]):
        self.build = build
        self.compiled: dict[tuple[str, int], Any] = {}

    def __call__(self, using: str, *arguments: Any) -> Sequence[Sequence[Any]]:
        key = using, len(arguments)
        compiler, sql, params, converters = self.compiled.get(key) or self.compile(*key)
        params = [arguments[p.position] if isinstance(p, Parameter) else p for p in params]
        with connections[using].cursor() as cursor:
            cursor.execute(sql, params)
            rows = cursor.fetchall()
        return list(compiler.apply_converters(rows, converters)) if converters else rows

    def compile(self, using: str, count: int) -> Any:
        compiler: Any = self.build(*map(Parameter, range(count))).query.get_compiler(using)
        sql, params = compiler.as_sql()
        columns = [column for column, *_ in compiler.select]
        compiled = compiler, sql, params, compiler.get_converters(columns)
        # A field that writes its own SQL may write it differently for the next request.
        if all(type(column).__module__.startswith("django.") for column in columns):
            self.compiled[using, count] = compiled
        return compiled
