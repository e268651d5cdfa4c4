"""Saving changes through the project's own code, and checking what came of it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from django.db import IntegrityError
from django.db.models import FileField, Model

from mcp_app.core.changes import Observation, Observer, RowChange
from mcp_app.core.changes.tables import lineage, table_of
from mcp_app.core.context import Call
from mcp_app.exceptions import Forbidden, ToolError, quote
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.write import cascades, effects, files, links, refusals, stock, validation, values
from mcp_app.orm.write.edits import Edit, at
from mcp_app.orm.write.effects import RowEffect
from mcp_app.orm.write.history import History, Unnamed
from mcp_app.orm.write.writer import Draft, Record, Writer, place_of


class Saver(Writer):
    def __init__(self, call: Call, access: Access, edits: Sequence[Edit], observer: Observer):
        super().__init__(call, access, edits)
        self.observer = observer
        self.history = History(self.request)
        self.plain: set[Scope] = set()
        for scope, group in groupby(self.originals, key=lambda key: key[0]):
            table = table_of(scope.model, scope.db)
            observer.read_ahead(table, table.keys_for(pk for _, pk in group))
            if stock.saves_plainly(scope):
                self.plain.add(scope)

    def save(self, draft: Draft) -> Model:
        edit, form, sent, hidden = draft.edit, draft.form, draft.sent, draft.hidden_links
        resource, change, written = edit.scope.resource, edit.op == "update", self.observer.written
        row = form.save(commit=False) if form else draft.row
        uploads = {f: getattr(row, f.name) for f in sent if isinstance(f, FileField) and sent[f]}
        taken = {field: files.make_way(row, upload) for field, upload in uploads.items()}
        try:
            if change and edit.scope in self.plain and not (form or uploads or hidden):
                stock.update(edit.scope, row, sent)
            else:
                resource.save_model(self.request, row, form, change)
        finally:
            old = self.originals.get((edit.scope, row.pk))
            for field, upload in uploads.items():
                stored = getattr(row, field.name)  # Storing a file puts another object there.
                earlier = (taken[field], getattr(old, field.name, None))
                if stored is not upload and stored and stored.name not in earlier:
                    files.remove_on_rollback(self.call, stored)
        if not change:
            as_read_back(row)
        for field, keys in hidden.items():
            if form is None:
                getattr(row, field.name).set([*sent[field], *keys])
            elif keys:
                chosen = [*(other.pk for other in form.cleaned_data[field.name]), *keys]
                rows = field.related_model._base_manager.using(edit.scope.db)
                form.cleaned_data[field.name] = rows.filter(pk__in=chosen)
        if form is not None:
            resource.save_related(self.request, form, change)
        if self.observer.written != written + len(lineage(row._meta.model)):
            self.fresh.clear()
        self.log(edit, row, sent, draft.writable)
        return row

    def log(self, edit: Edit, row: Model, sent: Iterable[Any], writable: Mapping[str, Any]) -> None:
        labels = [str(field.verbose_name) for field in sent]
        message = {"changed": {"fields": labels}} if edit.op == "update" else {"added": {}}
        try:
            self.history.add(edit.op, row, message)
        except Unnamed as error:
            stored = [field for field in row._meta.concrete_fields if field.name in writable]
            empty = [f.name for f in stored if validation.is_blank(getattr(row, f.attname))]
            mend = f" These have no value: {', '.join(empty)}." if empty else ""
            raise ToolError(f"The {edit.scope.name} was not saved. {error}{mend}") from None

    def delete(self, edit: Edit) -> None:
        scope = edit.scope
        for pk in edit.keys:
            self.call.check_cancelled()
            with at(place_of(edit, pk)), refusals.reporting(scope.model, scope.members, "deleted"):
                row, written = self.find(edit, pk), self.observer.written
                if row is None:
                    if (scope, pk) not in self.records:
                        self.note(edit, self.originals[scope, pk])
                    continue
                self.note(edit, row)
                self.history.add("delete", row)
                try:
                    scope.resource.delete_model(self.request, row)
                except IntegrityError as error:
                    if refusals.own_words(scope.model, error):
                        raise
                    raise cascades.protected(self.access, scope, error) from None
            if self.observer.written != written + 1:
                self.fresh.clear()

    def outcome(self, observation: Observation, foreseen: Iterable[RowEffect]) -> list[RowEffect]:
        """Return what really happened, or raise if that is not what was asked or is allowed."""
        changed = {(row.table.model._meta.db_table, row.pk): row for row in observation.rows}
        access = effects.afresh(self.access)
        keys = defaultdict(list)
        for record in self.records.values():
            keys[record.scope.model].append(record.pk)
        now = {(m, row.pk): row for m in keys for row in access.require(m).source.load(keys[m])}
        found, named, moves = [], self.named, links.observed(observation.rows)
        for key, record in self.records.items():
            row = now.get((record.scope.model, record.pk)) if isinstance(key, tuple) else None
            places = ((model._meta.db_table, pk) for model, pk in record.identities)
            rows = [changed[place] for place in places if place in changed]
            if record.op == "update" and any(each.op == "delete" for each in rows):
                named -= set(record.identities)  # Another change has taken it with it.
            elif record.old or record.op != "delete":
                with at(record.place):
                    self.verify(record, row, rows, is_complete=not observation.gaps)
                if row is not None and moves:
                    self.add_unsent_links(record, row, moves)
                found.append(self.describe(record, row, [n for each in rows for n in each.changed]))
        others = effects.observed(self.judge, observation, named, foreseen)
        effects.enforce(others)
        return found + others

    def add_unsent_links(self, record: Record, row: Model, moves: links.Moves) -> None:
        """The project's own code may have changed them."""
        for field in record.scope.model._meta.many_to_many:
            moved = field not in record.links and moves.get((field, record.pk))
            if moved and links.are_shown(self.access, record.scope, field):
                record.links[field] = now = links.split(self.access, row, field)[0]
                visible = self.access.behind(field.related_model).existing(moved)
                record.old_links[field] = now ^ visible

    def relinked(self, found: Iterable[RowEffect]) -> list[list[str]]:
        """Return the links that the updates among these have changed, for undo to go by."""
        records = (self.records.get((e.scope, e.pk)) for e in found if e.op == "update")
        return [
            links.Links(record.scope, record.pk, field, keys).pack()
            for record in filter(None, records)
            for field, keys in record.links.items()
            if record.op == "update" and keys != record.old_links[field]
        ]

    def verify(
        self, record: Record, row: Model | None, changes: list[RowChange], *, is_complete: bool
    ) -> None:
        scope = record.scope
        if record.op == "delete":
            if not changes:
                raise ToolError(f"The {scope.name} was not deleted: the project's code keeps it.")
            return
        # save() updates whichever row has its key, and may have worked that key out itself.
        is_new = all(each.was_inserted for each in changes) and (changes or not is_complete)
        if record.old is None and not is_new:
            raise refusals.not_new(scope.model)
        if row is None:
            raise Forbidden(f"This would put the {scope.name} outside the rows that you may see.")
        errors = {}
        for field, (sent, cleaned) in record.sent.items():
            if field.many_to_many:
                wanted = record.links[field]
                record.links[field] = links.split(self.access, row, field)[0]
                is_ignored = wanted != record.links[field] == record.old_links[field]
                if is_ignored or not wanted <= record.links[field]:
                    errors[field.name] = ["The project's code does not store these links."]
            elif not values.holds(row, record.old, field, sent, cleaned):
                shown = [scope.show(row, m) for m in effects.columns(scope) if m.field == field]
                other = quote(shown[0]) if shown else "another value"
                errors[field.name] = [f"The project's code stores {other} in its place."]
        if errors:
            raise ToolError(f"The {scope.name} was not saved.", fields=errors)


def as_read_back(row: Model) -> None:
    """A default can be of another type than its key, as ``uuid4`` is for a ``CharField``."""
    for field in (field for level in lineage(type(row)) for field in level._meta.pk_fields):
        setattr(row, field.attname, field.to_python(getattr(row, field.attname)))
