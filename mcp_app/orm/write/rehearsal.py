"""Working out what changes would do, without the project's ``save()`` or ``delete()``."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import FileField, Model, QuerySet

from mcp_app.conf import conf
from mcp_app.core.changes.tables import lineage
from mcp_app.core.context import Call
from mcp_app.exceptions import Forbidden
from mcp_app.inputs.secrets import REDACTED, is_secret_field
from mcp_app.orm.fields.output import as_json
from mcp_app.orm.policy.access import Access
from mcp_app.orm.write import cascades, effects
from mcp_app.orm.write.edits import Edit, at
from mcp_app.orm.write.effects import RowEffect
from mcp_app.orm.write.writer import Draft, Writer, place_of


class Rehearsal(Writer):
    """It must run in a transaction that is rolled back: later changes go by the earlier ones."""

    def __init__(self, call: Call, access: Access, edits: Sequence[Edit]):
        super().__init__(call, access, edits)
        self.others: dict[Any, RowEffect] = {}
        self.room = conf.MAX_CHANGED_ROWS

    def save(self, draft: Draft) -> Model:
        edit, row, sent = draft.edit, draft.row, draft.sent
        if edit is self.edits[-1]:
            return row
        rows: QuerySet[Any] = QuerySet(type(row), using=edit.scope.db)
        stored = [field for field in row._meta.concrete_fields if not isinstance(field, FileField)]
        if not row._state.adding:
            if changed := {f.attname: getattr(row, f.attname) for f in stored if f in sent}:
                rows.filter(pk=row.pk).update(**changed)
        elif sent.keys() >= {*row._meta.pk_fields} and len(lineage(type(row))) == 1:
            # A later change may name it. One that lacks what save() would add cannot be tried.
            twin = type(row)(
                **{f.attname: getattr(row, f.attname) for f in stored if not f.generated}
            )
            with suppress(IntegrityError), transaction.atomic(edit.scope.db):
                rows.bulk_create([twin])
        return row

    def delete(self, edit: Edit) -> None:
        rows = []
        for pk in edit.keys:
            with at(place_of(edit, pk)):
                if row := self.find(edit, pk):
                    rows.append(self.note(edit, row).row)
        is_soft = effects.may_be_soft(edit.scope)
        with at(edit.place):
            try:
                cascade = cascades.foresee(edit.scope, rows, self.room)
                touches = list(cascade.touches())
                named = {identity for row in rows for identity in effects.identities(row)}
                reached = effects.gather(touches, named)
                reached = list(self.still_alive(reached)) if is_soft else reached
                self.judge.judge(reached)
                effects.enforce(reached)
            except (Forbidden, IntegrityError) as error:
                if is_soft:  # What stops Django's delete need not stop this. The outcome will tell.
                    return
                if isinstance(error, Forbidden):
                    raise
                raise cascades.protected(self.access, edit.scope, error) from None
        self.room -= len(touches)
        self.others |= {effect.identity: effect for effect in reached}
        if edit is not self.edits[-1]:
            cascade.rehearse()
            self.fresh.clear()

    def still_alive(self, reached: Iterable[RowEffect]) -> Iterator[RowEffect]:
        """A soft delete leaves alone what it has deleted before. If not, the outcome will tell."""
        for model, group in effects.by_model(reached):
            yield from (group[pk] for pk in effects.alive(self.access, model, group))

    def forecast(self) -> list[RowEffect]:
        self.run()
        found = []
        for record in self.records.values():
            effect = self.describe(record, None if record.op == "delete" else record.row)
            for field, (value, _) in record.sent.items() if record.op != "delete" else ():
                member = record.scope.members.get(field.name)
                # A pseudonym for any value, at no cost, would let a masked one be guessed.
                if not field.is_relation and (member is None or member.is_masked):
                    shown = REDACTED if is_secret_field(field) else as_json(value, field)
                    effect.after[field.name] = effects.cut(shown)
            if effect.op == "create" and not record.sent.keys() >= {*record.row._meta.pk_fields}:
                effect.pk = None  # A default would be another one next time.
            found.append(effect)
        return merged(found, self.others.values())


def merged(named: Iterable[RowEffect], others: Iterable[RowEffect]) -> list[RowEffect]:
    """A record that one change names and another's cascade takes is told of once."""
    reached = {effect.identity[1]: effect for effect in others}
    found = []
    for effect in named:
        other = reached.get(effect.identity[1])
        if other and other.op == "delete" and effect.op == "update":
            continue
        if other and issubclass(effect.model, other.model):
            del reached[effect.identity[1]]
        found.append(effect)
    return [*found, *reached.values()]
