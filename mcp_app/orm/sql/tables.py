"""The database as one caller sees it: a table for each model, and for the links between them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.utils.functional import cached_property

from mcp_app.exceptions import ToolError, did_you_mean, quote
from mcp_app.orm.fragments import Compiled, Sql, compose, join
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.members import Member, key_members
from mcp_app.orm.policy.scopes import Scope


@dataclass(eq=False)
class VisibleTable:
    scope: Scope
    members: Mapping[str, Member]  # By the name of the column.
    # Of a many-to-many table: each column, and the rows and the key that it must lead to.
    ends: Sequence[tuple[Member, Scope, Member]] = ()

    @cached_property
    def is_whole(self) -> bool:
        return self.scope.is_whole and all(scope.is_whole for _, scope, _ in self.ends)

    @property
    def opts(self) -> Any:
        model: Any = self.scope.model._meta.concrete_model
        return model._meta

    @property
    def parent_links(self) -> list[str]:
        return [link.column for link in self.opts.parents.values() if link.primary_key]

    @property
    def keys(self) -> list[list[str]]:
        """Return the sets of columns that no two rows share, the primary key's first."""
        opts = self.opts
        together = [*opts.unique_together, *(c.fields for c in opts.total_unique_constraints)]
        groups = [
            [member.field for member in key_members(self.scope.model)],
            *([field] for field in opts.concrete_fields if field.unique),
            *(list(map(opts.get_field, names)) for names in together),
        ]
        return [[field.column for field in group] for group in groups]

    def select(self, connection: Any, members: Sequence[Member]) -> Compiled:
        """Return the rows, in brackets. A link is there only if both of its ends are."""
        ends = [end for end in self.ends if not end[1].is_whole]
        members = list({m.column: m for m in [*members, *(end[0] for end in ends)]}.values())
        rows = Sql(*self.scope.as_table(connection, members))
        name = connection.ops.quote_name
        tests = [
            compose(
                "{} IN (SELECT * FROM {} mcp_end)",
                Sql(f"mcp_link.{name(link.column)}"),
                Sql(*scope.as_table(connection, [key])),
            )
            for link, scope, key in ends
        ]
        if tests:
            rows = compose("(SELECT * FROM {} mcp_link WHERE {})", rows, join(" AND ", tests))
        return rows.text, rows.params


def table_name(model: Any) -> str:
    """Return the name in lower case, and without the schema that a ``db_table`` may have."""
    opts = model._meta
    name = f"{opts.app_label}_{opts.model_name}" if opts.proxy else opts.db_table
    return str(name.rpartition('"."')[2].strip('"`').lower())


@lru_cache(maxsize=64)
def by_table(components: tuple[Any, ...]) -> Mapping[str, Any]:
    """A model whose table's name is taken is named like a proxy."""
    found: dict[str, Any] = {}
    for model in sorted((c.resource.model for c in components), key=lambda m: not m._meta.managed):
        name = table_name(model)
        found[model._meta.label_lower.replace(".", "_") if name in found else name] = model
    return found


class Catalog:
    def __init__(self, access: Access, text: str):
        self.access = access
        self.models = by_table(tuple(access.request.gate.visible("model")))
        # The dialect has to be known before the statement can be read.
        words = re.findall(r"(?:from|join)[\s(\"`\[]+([\w$]+)", text.lower())
        first = next(filter(None, map(self.look_up, words)), None)
        self.home = first.scope if first else None
        if not first and self.models:
            self.home = access.get(next(iter(self.models.values())))
        self.connection: Any = connections[self.home.db if self.home else DEFAULT_DB_ALIAS]

    def look_up(self, name: str) -> VisibleTable | None:
        if name in self.models:
            return self.model_table(self.access.require(self.models[name]))
        return next((table for _, table in self.links(name)), None)

    def find(self, name: str, others: Sequence[str]) -> VisibleTable:
        table = self.look_up(name.lower())
        if table is None:
            names = [*self.models, *(link for link, _ in self.links()), *others]
            alike = [repr(other) for other in names if other.endswith(f"_{name.lower()}")]
            mend = f" Did you mean {' or '.join(alike)}?" if alike else did_you_mean(name, names)
            mend = mend or " describe_models gives each model's table."
            raise ToolError(f"There is no table {quote(name)}.{mend}")
        if self.home and not self.home.is_beside(table.scope):
            raise ToolError(
                f"{name} is in another database than {table_name(self.home.model)}. "
                "Ask for each in a statement of its own."
            )
        return table

    def model_table(self, scope: Scope) -> VisibleTable:
        return VisibleTable(scope, {m.column: m for m in scope.members.values() if not m.is_remote})

    def links(self, only: str = "") -> Iterator[tuple[str, VisibleTable]]:
        """Yield the table of each many-to-many relation that the caller may follow."""
        for model in self.models.values():
            for field in model._meta.get_fields():
                if not field.many_to_many:
                    continue
                name = table_name(through := field.path_infos[0].to_opts.model)
                if only in ("", name) and (ends := self.ends(model, field)):
                    members = {end[0].column: end[0] for end in ends}
                    yield name, VisibleTable(self.access.behind(through), members, ends)

    def ends(self, model: Any, field: Any) -> list[tuple[Member, Scope, Member]]:
        near = self.access.require(model)
        member = next((m for m in near.members.values() if m.field == field), None)
        far = member and self.access.cross(near, member)
        first, last = field.path_infos[0].join_field, field.path_infos[-1].join_field
        # A generic relation keeps the links of other models in the same table.
        if not far or first.get_extra_restriction("near", "link") or not hasattr(first, "field"):
            return []
        ends = []
        for scope, link in ((near, first.field), (far, last)):
            target = link.target_field
            target = key_members(scope.model)[0].field if target.primary_key else target
            key = next((m for m in scope.members.values() if m.field == target), None)
            if key is None or key.is_masked:
                return []
            ends.append((Member(link.attname, link), scope, key))
        return ends
