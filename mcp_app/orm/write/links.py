"""A record's many-to-many links, as far as the caller sees them.

They are rows of another table, so a change to them shows in none of the record's own columns.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from django.apps import apps
from django.db.models import Model

from mcp_app.core.changes import RowChange
from mcp_app.core.changes.tables import table_of
from mcp_app.inputs import codec
from mcp_app.orm.fields.output import as_json
from mcp_app.orm.fields.values import key_text
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.write.effects import RowEffect, cut
from mcp_app.orm.write.finding import read_pk

Moves = dict[tuple[Any, Any], set[Any]]


class Links(NamedTuple):
    scope: Scope
    pk: Any
    field: Any
    keys: set[Any]

    def pack(self) -> list[str]:
        digest = codec.digest(sorted(map(key_text, self.keys)))
        return [self.scope.name, key_text(self.pk), self.field.name, digest]


def split(access: Access, row: Model, field: Any) -> tuple[set[Any], set[Any]]:
    """Return the linked keys that the caller sees, and those that they cannot mean to drop."""
    if row._state.adding:
        return set(), set()
    linked = set(getattr(row, field.name).all().values_list("pk", flat=True))
    visible = access.behind(field.related_model).existing(linked)
    return visible, linked - visible


def observed(changes: Iterable[RowChange]) -> Moves:
    """Return the keys that were linked or unlinked, by the field and the key of their record."""
    moves: Moves = defaultdict(set)
    for change in changes:
        through, image = change.table.model, change.before or change.after
        owner: Any = through._meta.auto_created
        for field in owner._meta.local_many_to_many if owner and change.op != "update" else ():
            if field.remote_field.through is through and image:
                ends = (field.m2m_field_name(), field.m2m_reverse_field_name())
                keys: Any = [through._meta.get_field(name) for name in ends]
                own, other = (
                    table_of(key.related_model, change.table.using).pk_of((image[key.attname],))
                    for key in keys
                )
                moves[field, own] ^= {other}  # set() may take a link away, and make it again.
    return moves


def are_shown(access: Access, scope: Scope, field: Any) -> bool:
    member = access.member(scope, field.name)
    return bool(member and access.require(member.target).shows_key)


def read(access: Access, packed: Iterable[list[str]]) -> Iterator[Links]:
    """Yield what these fields hold now. Their records must be in the scope."""
    for label, key, name, _ in packed:
        scope = access.require(apps.get_model(label))
        row = next(scope.source.load([read_pk(scope.model, key)]))
        field = scope.model._meta.get_field(name)
        yield Links(scope, row.pk, field, split(access, row, field)[0])


def add_effects(
    access: Access, found: list[RowEffect], pairs: Iterable[tuple[Links, Links]]
) -> None:
    """Add to the effects how each field's links went from one set to the other."""
    known = {effect.identity: effect for effect in found}
    for old, new in pairs:
        own = RowEffect("update", old.scope.model, old.pk, scope=old.scope)
        if (effect := known.setdefault(own.identity, own)) is own:
            found.append(own)
        if are_shown(access, old.scope, old.field):
            effect.before[old.field.name] = cut(as_json(sorted(old.keys)))
            effect.after[old.field.name] = cut(as_json(sorted(new.keys)))
