"""What a write does to each record, and whether the caller may do that.

A preview and a finished write are judged by the same rules. One foresees its rows, and the other
has them from the observer.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from django.apps import apps
from django.db.models import CharField, Model
from django.db.models.sql import Query

from mcp_app.conf import conf
from mcp_app.core.changes import Observation, reversal
from mcp_app.core.changes.observation import NOT_UNDERSTOOD, TOO_MANY
from mcp_app.core.changes.tables import lineage, root_of
from mcp_app.exceptions import Forbidden, ToolError
from mcp_app.inputs import codec
from mcp_app.inputs.secrets import is_secret_field
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.members import Member
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.policy.sources import Source
from mcp_app.orm.resources import overrides
from mcp_app.orm.write import rights

MAX_VALUE = 2000  # Characters of one value in a result.
LABELS = ("name", "title", "subject", "number", "reference", "code")

Identity = tuple[type[Model], Any]  # A concrete model, and a primary key.


class Touch(NamedTuple):
    """One row of one table."""

    op: str
    model: Any
    pk: Any
    changed: Sequence[str] = ()
    planned: Mapping[str, Any] = {}


@dataclass(eq=False, slots=True)
class RowEffect:
    """One record. What it holds of it, the caller may see."""

    op: str
    model: Any
    pk: Any
    changed: set[str] = field(default_factory=set)
    planned: dict[str, Any] = field(default_factory=dict)
    is_named: bool = False
    subclasses: Collection[Any] = ()  # Those whose rows go with a named, polymorphic one.
    scope: Scope | None = None  # None if the caller cannot see it.
    before: dict[str, Any] = field(default_factory=dict)
    after: dict[str, Any] = field(default_factory=dict)
    digest: str = ""  # Of ``before``, uncut.
    label: str = ""  # What people know it by, as it was before.
    needs_consent: bool = False
    refusal: str = ""
    # As a write has left it: in the caller's scope, and in the model's default manager.
    stays_visible: bool = True
    stays_alive: bool = True

    @property
    def identity(self) -> tuple[str, Identity]:
        return self.op, (root_of(self.model), self.pk)

    def show(
        self, before: dict[str, Any] | None = None, after: dict[str, Any] | None = None
    ) -> None:
        if before is not None:
            self.digest, self.before = codec.digest(before), {n: cut(v) for n, v in before.items()}
        if after is not None:
            self.after = {name: cut(value) for name, value in after.items()}


def cut(value: Any, length: int = MAX_VALUE) -> Any:
    text = codec.encode(value).decode() if isinstance(value, dict | list) else value
    if isinstance(text, str) and len(text) > length:
        return f"{text[:length]}…[cut at {length}]"
    return value


def too_large() -> ToolError:
    return ToolError(
        f"This reaches more than one call may: {conf.MAX_CHANGED_ROWS} rows, or 32 MB of them. "
        "Nothing was changed. Do it in parts, and delete a record's dependents before it."
    )


def afresh(access: Access) -> Access:
    """After a write, ``get_queryset()`` may give another answer."""
    return Access(access.request, access.using, access.home)


def columns(scope: Scope, names: Collection[str] | None = None) -> list[Member]:
    """Return the members that show these columns; by default all but the masked, which are slow."""
    return [
        member
        for member in scope.members.values()
        if member.field
        and (not member.mask if names is None else getattr(member.field, "attname", 0) in names)
        and member.field.concrete
        and not member.is_many
    ]


def shown(scope: Scope, row: Model, members: Iterable[Member]) -> dict[str, Any]:
    return {member.name: scope.show(row, member) for member in members}


@cache
def label_fields(model: Any) -> list[str]:
    """Return the likes of ``name``, and of ``invoice_number`` on an invoice; the best first."""
    texts = [f for f in model._meta.concrete_fields if isinstance(f, CharField)]
    parts = {f.name: f.name.rpartition("_") for f in texts if not is_secret_field(f)}
    return [
        name
        for label in LABELS
        for name, (owner, _, word) in parts.items()
        if word == label and owner.replace("_", "") in model._meta.model_name
    ]


def label_of(scope: Scope, row: Model) -> str:
    """``str(row)`` will not do, since it may hold fields that the caller cannot see."""
    for name in label_fields(scope.model):
        member = scope.members.get(name)
        if member and not member.mask and not member.why_not("compare"):  # Nor encrypted.
            return str(scope.show(row, member) or "")[:100]
    return ""


def identities(row: Model) -> Iterator[Identity]:
    own, *parents = lineage(type(row))
    yield own, row.pk
    yield from ((parent, getattr(row, parent._meta.pk.attname)) for parent in parents)


def gather(touches: Iterable[Touch], named: Collection[Identity]) -> list[RowEffect]:
    """Return the records that the caller did not name. A child's and its parent's rows are one."""
    effects: dict[Identity, RowEffect] = {}
    for touch in touches:
        model = touch.model._meta.concrete_model
        if model._meta.auto_created or (model, touch.pk) in named:
            continue
        effect = effects.setdefault(
            (root_of(model), touch.pk), RowEffect(touch.op, model, touch.pk)
        )
        if issubclass(model, effect.model):
            effect.model = model
        if touch.op != "update":
            effect.op = touch.op
        effect.changed.update(touch.changed)
        effect.planned.update(touch.planned)
    return list(effects.values())


def by_model(effects: Iterable[RowEffect]) -> Iterable[tuple[Any, dict[Any, RowEffect]]]:
    groups: dict[Any, dict[Any, RowEffect]] = defaultdict(dict)
    for effect in effects:
        groups[effect.model][effect.pk] = effect
    return groups.items()


@cache
def with_proxies(model: Any) -> list[Any]:
    return [model, *(m for m in apps.get_models() if m._meta.proxy and lineage(m)[0] is model)]


def family(model: Any) -> list[Any]:
    """Return every model under which a record of this one may have been declared."""
    return [each for level in lineage(model) for each in with_proxies(level)]


def governing(access: Access, model: Any) -> list[Scope]:
    """Return the scopes of a model and its proxies, or else those of its nearest parent."""
    for level in lineage(model):
        if declared := [s for s in map(access.behind, with_proxies(level)) if s.component]:
            return declared
    return []


def load(access: Access, model: Any, keys: Iterable[Any]) -> Iterator[tuple[Scope, Model]]:
    """Yield those of these rows that are in a scope, few at a time."""
    missing = set(keys)
    for scope in governing(access, model):
        for row in scope.source.load(list(missing)):
            missing.discard(row.pk)
            yield scope, row


def alive(access: Access, model: Any, keys: Collection[Any]) -> set[Any]:
    """A row that the default manager has lost is soft-deleted."""
    return Source(model._default_manager.using(access.behind(model).db)).existing(keys)


def may_be_soft(scope: Scope) -> bool:
    """Whether the project has its own way to delete, and a manager that may hide what it leaves."""
    if scope.model.delete is Model.delete and not overrides(scope.resource, "delete_model"):
        return False
    query = scope.model._default_manager.all().query
    return bool(query.where) or type(query) is not Query


def is_edited(model: Any, names: Collection[str]) -> bool:
    """Whether these are more than the model's own bookkeeping, such as a tree's numbering."""
    fields = model._meta.concrete_fields
    return any(
        field.editable and not field.generated and {field.attname, field.column} & {*names}
        for field in fields
    )


class Judge:
    """Looks at unnamed records as they are before a write, and says what the caller may not do."""

    def __init__(self, access: Access, *, deletes: Collection[Any]):
        self.access = access
        self.request = access.request
        self.rights = rights.RowRights(access.request)
        self.deletes = deletes  # The root of each model that the caller has asked to delete from.

    def judge(self, effects: Iterable[RowEffect]) -> None:
        for model, group in by_model(effects):
            for pk in alive(self.access, model, [pk for pk in group if not group[pk].stays_alive]):
                group[pk].op = "delete"
            scopes, others = governing(self.access, model), dict(group)
            for scope, row in load(self.access, model, group):
                self.judge_seen(others.pop(row.pk), scope, row)
            going = {pk for pk in others if others[pk].op == "delete"}
            nobodys = self.deleted_before(model, scopes, going) if scopes else going
            scope = self.access.behind(model)
            for row in Source(model._base_manager.using(scope.db)).load(nobodys):
                if not self.rights.permits(scope, "delete", row):
                    others[row.pk].refusal = refusal("delete")
            for effect in (others[pk] for pk in others if scopes and pk not in nobodys):
                if effect.op == "delete" or is_edited(model, effect.changed):
                    effect.refusal = refusal(effect.op)
                if effect.scope:  # It has come into view, as when a soft delete is undone.
                    effect.op = "create"
            for effect in group.values():
                effect.needs_consent |= effect.op == "delete" or bool(effect.planned)

    def judge_seen(self, effect: RowEffect, scope: Scope, row: Model) -> None:
        if effect.op == "update" and not effect.stays_visible:
            if self.deletes:
                effect.op = "delete"
            else:
                effect.refusal = "This would put other records outside the rows that you may see."
        effect.scope = self.access.get(scope.model)
        if effect.op == "update" and not effect.planned and is_edited(scope.model, effect.changed):
            # What the caller could have sent is held to the same rules. The rest, such as a total
            # that is kept up to date, is the project's own business.
            writable = rights.writable_fields(self.request, scope, row).values()
            names = {getattr(field, "attname", None) for field in writable}
            effect.needs_consent = not names.isdisjoint(effect.changed)
        if effect.op == "delete" or effect.needs_consent:
            is_child = not issubclass(scope.model, effect.model)
            if not self.rights.permits(scope, effect.op, row) or (
                is_child
                and not self.rights.permits(self.access.behind(effect.model), effect.op, row)
            ):
                effect.refusal = refusal(effect.op, effect.scope)
        effect.label = label_of(scope, row) if effect.scope else ""
        if effect.scope and effect.op == "delete":
            effect.show(shown(scope, row, columns(scope)), {})
        elif effect.scope:
            effect.show(shown(scope, row, columns(scope, effect.changed)))
            if effect.planned:
                for name, value in effect.planned.items():
                    setattr(row, name, value)
                effect.show(after=shown(scope, row, columns(scope, effect.changed)))

    def deleted_before(self, model: Any, scopes: Iterable[Scope], keys: set[Any]) -> set[Any]:
        """A soft-deleted row is in no scope, and would keep its parent for ever."""
        if root_of(model) in self.deletes:  # A tree, whose delete() has just proved not to be soft.
            return set()
        is_soft = keys and model.delete is not Model.delete and all(map(may_be_soft, scopes))
        hooked = (s.resource for s in scopes if overrides(s.resource, "get_queryset"))
        is_open = not any(resource.restricts_rows for resource in hooked)
        return keys - alive(self.access, model, keys) if is_soft and is_open else set()


def refusal(op: str, scope: Scope | None = None) -> str:
    verb, what = rights.ACTIONS[op], scope.name if scope else "other records"
    return f"This would also {verb} {what}, which you may not {verb}."


def enforce(effects: Iterable[RowEffect]) -> None:
    if refusals := {effect.refusal for effect in effects} - {""}:
        raise Forbidden(min(refusals))


def observed(
    judge: Judge,
    observation: Observation,
    named: Collection[Identity],
    foreseen: Iterable[RowEffect],
) -> list[RowEffect]:
    """Return the unnamed records that a write has changed, judged as they were before it."""
    access = afresh(judge.access)
    touches = (Touch(row.op, row.table.model, row.pk, row.changed) for row in observation.rows)
    effects = gather(touches, named)
    for model, group in by_model(effect for effect in effects if effect.op != "delete"):
        living = alive(access, model, group)
        for pk, effect in group.items():
            effect.stays_visible, effect.stays_alive = False, pk in living
        for scope, row in load(access, model, group):
            effect = group[row.pk]
            effect.stays_visible, effect.scope = True, access.get(scope.model)
            if effect.scope:
                names = effect.changed if effect.op == "update" else None
                effect.show(after=shown(scope, row, columns(scope, names)))
    known = {effect.identity: effect for effect in foreseen}
    unknown = []
    for place, effect in enumerate(effects):
        earlier = known.get(effect.identity)
        if earlier and (
            effect.op == "delete" or (effect.changed <= earlier.changed and effect.stays_alive)
        ):
            effects[place] = earlier
        elif effect.op != "create" and (
            effect.op == "delete" or not effect.stays_alive or governing(access, effect.model)
        ):
            unknown.append(effect)
    if unknown:
        with reversal.rewound(observation.rows):
            judge.judge(unknown)
    return effects


def unfollowed(access: Access, observation: Observation) -> Iterator[tuple[str, int]]:
    """Yield the number of rows that are only counted, unless they might be outside the scope."""
    for gap, rows in observation.gaps.items():
        model = gap.table and gap.table.model
        scopes = governing(access, model) if model and gap.op == "update" else []
        is_data = gap.op != "update" or not (model and gap.columns) or is_edited(model, gap.columns)
        is_doubtful = is_data and not all(scope.is_whole for scope in scopes)
        if gap.reason == TOO_MANY and is_data:
            raise too_large()
        if gap.reason == NOT_UNDERSTOOD or is_doubtful or (model and gap.op == "delete"):
            raise ToolError(
                "The project's code ran SQL whose rows cannot be told, so they cannot be checked "
                "against your rights. Nothing was changed. The project must offer this as a tool."
            )
        yield gap.op, rows
