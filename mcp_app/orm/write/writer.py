"""Going through a list of changes: each row is found, permitted and validated."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy, deepcopy
from typing import Any

from django.db import DataError, IntegrityError
from django.db.models import Model
from django.forms.models import InlineForeignKeyField

from mcp_app.core.changes.tables import lineage, root_of
from mcp_app.core.context import Call
from mcp_app.exceptions import Forbidden, ToolError, quote
from mcp_app.orm.fields.output import as_json
from mcp_app.orm.fields.values import key_text
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.read import queries
from mcp_app.orm.write import effects, links, refusals, rights, validation, values
from mcp_app.orm.write.edits import Edit, at
from mcp_app.orm.write.effects import Identity, RowEffect

Parent = tuple[Any, Model]  # A child's foreign key, and the row that it is to point at.


@dataclasses.dataclass(eq=False)
class Record:
    """A row that the caller named, and all that the batch asks of it."""

    op: str
    scope: Scope
    place: str
    row: Model
    pk: Any
    old: Model | None
    identities: list[Identity]
    # Each field's value as it was read, and as it was validated.
    sent: dict[Any, tuple[Any, Any]] = dataclasses.field(default_factory=dict)
    # The keys in each many-to-many field that was sent, as far as the caller sees them.
    old_links: dict[Any, set[Any]] = dataclasses.field(default_factory=dict)
    links: dict[Any, set[Any]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Draft:
    """A row that has been validated, and is yet to be saved."""

    edit: Edit
    row: Model
    form: Any
    sent: Mapping[Any, Any]
    hidden_links: Mapping[Any, set[Any]]
    writable: Mapping[str, Any]


class Writer:
    """Does what a rehearsal and the real thing share: finding, permitting and validating."""

    def __init__(self, call: Call, access: Access, edits: Sequence[Edit]):
        self.call = call
        self.request = call.request
        self.access = access
        self.edits = edits
        self.rights = rights.RowRights(self.request)
        deletes = {root_of(edit.scope.model) for edit in edits if edit.op == "delete"}
        self.judge = effects.Judge(access, deletes=deletes)
        self.records: dict[Any, Record] = {}
        keys: dict[Scope, list[Any]] = defaultdict(list)
        for edit in (edit for top in edits for edit in top.walk()):
            keys[edit.scope] += edit.keys
        # Loaded together, and used for as long as nothing else may have changed them.
        self.fresh = {(s, row.pk): row for s in keys for row in s.source.load(keys[s])}
        self.originals = {key: snapshot(whole(row)) for key, row in self.fresh.items()}
        alone = [scope for scope in keys if stands_alone(scope, keys)]
        self.fresh = {key: row for key, row in self.fresh.items() if key[0] in alone}

    def run(self) -> None:
        for edit in self.edits:
            self.carry_out(edit, None)

    def carry_out(self, edit: Edit, parent: Parent | None) -> None:
        self.call.check_cancelled()
        if edit.op == "delete":
            return self.delete(edit)
        for pk in edit.keys if edit.op == "update" else [None]:
            with at(place_of(edit, pk)):
                row = self.write(edit, None if pk is None else self.find(edit, pk, parent), parent)
            for relation, child in edit.children:
                self.carry_out(child, (relation.field, row))

    def find(self, edit: Edit, pk: Any, parent: Parent | None = None) -> Model | None:
        """Return None for a row to delete that an earlier change has taken with it."""
        scope = edit.scope
        row = self.fresh.pop((scope, pk), None) or next(scope.source.load([pk]), None)
        if row is None and edit.op == "delete" and (scope, pk) in self.originals:
            return None
        if row is None or not any((scope, row.pk) in d for d in (self.originals, self.records)):
            if edit.filter:
                raise ToolError(f"An earlier change has taken this {scope.name} away.")
            raise queries.not_found(scope, edit.pk)
        if parent and not is_child(row, *parent):
            raise ToolError(f"The {scope.name} {quote(edit.pk)} belongs to another record.")
        if not (self.rights.permits(scope, edit.op, row) and self.subclass_permits(edit, row)):
            raise Forbidden(f"You may not {rights.ACTIONS[edit.op]} this {scope.name}.")
        values.check_expected(self.access, scope, row, edit.expect)
        return whole(row)

    def subclass_permits(self, edit: Edit, row: Model) -> bool:
        """A polymorphic queryset gives a child model's instance, whose row goes too."""
        if edit.op != "delete" or lineage(type(row)) == lineage(edit.scope.model):
            return True
        own = self.access.behind(type(row))
        return self.rights.permits(own, "delete", row) and bool(own.existing([row.pk]))

    def note(self, edit: Edit, row: Model) -> Record:
        key = (edit.scope, row.pk if row.pk is not None else object())
        if key not in self.records or edit.op == "create":
            if key in self.records:  # It can take the key of one that was deleted.
                if self.records[key].op == "create":
                    raise refusals.not_new(edit.scope.model)
                self.records[object()] = self.records.pop(key)
            old = None if edit.op == "create" else self.originals.get(key)
            identities = list(effects.identities(row))
            self.records[key] = Record(
                edit.op, edit.scope, edit.place, row, row.pk, old, identities
            )
        record = self.records[key]
        record.row = row
        if edit.op == "delete":
            record.op = "delete"
        return record

    def write(self, edit: Edit, row: Model | None, parent: Parent | None) -> Model:
        scope, resource, request = edit.scope, edit.scope.resource, self.request
        writable = rights.writable_fields(request, scope, row)
        form_class, form, is_empty = resource.get_form(request, row), None, False
        if row is None:
            initial = {**resource.get_initial(request)}
            if parent:
                initial.pop(parent[0].attname, None)
                initial[parent[0].name] = parent[1]
            row, is_empty = scope.model(**initial), not initial
            row._state.db = scope.db
        for relation, _ in edit.children:
            if relation.name not in writable:
                raise ToolError(f"{relation.name!r} cannot be written in this {scope.name}.")
        if parent:
            writable.pop(parent[0].name, None)
        sent = values.read_values(self.access, scope, row, edit.values, writable)
        linked = {f: links.split(self.access, row, f) for f in sent if f.many_to_many}
        known = {*scope.members, *writable, *getattr(form_class, "declared_fields", ())}
        with refusals.reporting(scope.model, known):
            validation.check_settable(row, sent, writable)
            if form_class is None:
                validation.apply_to_model(row, sent, writable)
            else:
                form = validation.open_form(form_class, row, is_empty)
                if parent and parent[0].name in form.fields:  # As in the admin's inlines.
                    form.fields[parent[0].name] = InlineForeignKeyField(parent[1])
                    form.initial[parent[0].name] = None
                validation.apply_to_form(form, sent, writable)
                row = form.instance
            values.check_generic_keys(self.access, row, sent)
            cleaned = {f: v if f.many_to_many else getattr(row, f.attname) for f, v in sent.items()}
            hidden = {field: linked[field][1] for field in linked}
            try:
                row = self.save(Draft(edit, row, form, sent, hidden, writable))
            except (IntegrityError, DataError) as error:
                if refusals.own_words(scope.model, error):
                    raise
                raise refusals.RowRefused(row, known, edit.place) from None
        record = self.note(edit, row)
        record.sent.update((field, (sent[field], cleaned[field])) for field in sent)
        for field, (visible, _) in linked.items():
            record.old_links.setdefault(field, visible)
            record.links[field] = {other.pk for other in sent[field]}
        return row

    def save(self, draft: Draft) -> Model:
        raise NotImplementedError

    def delete(self, edit: Edit) -> None:
        raise NotImplementedError

    @property
    def named(self) -> set[Identity]:
        return {identity for record in self.records.values() for identity in record.identities}

    def describe(
        self, record: Record, row: Model | None, changed: Collection[str] = ()
    ) -> RowEffect:
        """Say what became of a named record. ``row`` is what it is now; None if it is gone."""
        scope, old = record.scope, record.old
        op = "delete" if row is None else "update" if old else "create"
        effect = RowEffect(op, scope.model, record.pk, is_named=True, scope=scope)
        effect.label = effects.label_of(scope, old) if old else ""
        if row is None:
            effect.subclasses = {*lineage(type(record.row))} - {*lineage(scope.model)}
            effect.show(effects.shown(scope, old, effects.columns(scope)) if old else {})
            return effect
        names = {*changed, *(field.attname for field in record.sent)}
        members = effects.columns(scope, names if old or row._state.adding else None)
        before = effects.shown(scope, old, members) if old else {}
        after = effects.shown(scope, row, members)
        # Whether a value that is not shown plainly has changed must not show either.
        plain = {member.field for member in members if not member.is_masked}
        for field, visible in record.old_links.items():
            if links.are_shown(self.access, scope, field):
                plain.add(field)
                after[field.name] = as_json(sorted(record.links[field]))
                before |= {field.name: as_json(sorted(visible))} if old else {}
        veiled = {field.name for field in record.sent if field not in plain}
        for name in [n for n in before if before[n] == after[n] and n not in veiled]:
            del before[name], after[name]
        effect.changed = veiled | after.keys()
        effect.show(before, after)
        return effect


def is_child(row: Model, key: Any, parent: Model) -> bool:
    return bool(getattr(row, key.attname) == getattr(parent, key.target_field.attname))


def place_of(edit: Edit, pk: Any) -> str:
    is_told = edit.filter and edit.scope.shows_key
    return f"{edit.place}, {edit.scope.name} {key_text(pk)}" if is_told else edit.place


def whole(row: Model) -> Model:
    """A deferred field would later be read as it is by then."""
    if deferred := row.get_deferred_fields():
        row.refresh_from_db(fields=deferred)
    return row


def snapshot(row: Model) -> Model:
    """``save()`` may change a list or a dictionary in place."""
    twin = copy(row)
    for field in row._meta.concrete_fields:
        if isinstance(value := row.__dict__.get(field.attname), (list, dict)):
            twin.__dict__[field.attname] = deepcopy(value)
    return twin


def stands_alone(scope: Scope, scopes: Iterable[Scope]) -> bool:
    """Whether saving the other scopes' rows leaves an instance of this one up to date."""
    tables = set(lineage(scope.model))
    is_shared = any(other is not scope and tables & {*lineage(other.model)} for other in scopes)
    return not (is_shared or scope.source.queryset.query.select_related)
