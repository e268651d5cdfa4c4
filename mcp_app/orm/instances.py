"""Model instances as the arguments and results of a project's own functions."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any, cast
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import Model, Q, QuerySet

from mcp_app.conf import conf
from mcp_app.exceptions import NotFound, ToolError
from mcp_app.orm.fields.output import as_json
from mcp_app.orm.fields.values import key_text, read_key
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.members import key_members
from mcp_app.orm.policy.paths import Path
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.read import filters, lookups, queries
from mcp_app.orm.read.plans import get_plan
from mcp_app.runtime import internals
from mcp_app.runtime.request import MCPRequest

KEY_TYPES = {"integer": int, "uuid": UUID, "date": date, "datetime": datetime, "decimal": Decimal}
MAX_COMPLETIONS = 101  # One more than the protocol sends, which tells it that there are more.


def key_type(model: type[Model]) -> Any:
    first, *others = key_members(model)
    return list[int | str] if others else KEY_TYPES.get(first.kind, str)


def scope_of(access: Access, model: type[Model]) -> Scope:
    """Return the scope of the model, or else of the nearest one that it is a proxy or child of."""
    for candidate in model.__mro__:
        opts = getattr(candidate, "_meta", None)
        if opts and access.request.gate.declared("model", opts.label_lower):
            return access.require(candidate)
    raise ToolError(
        f"{model._meta.label_lower} is not exposed, so its records cannot be passed or returned. "
        f"The project must declare it: mcp.model({model.__name__}, fields=[...])."
    )


def find_instance(scope: Scope, key: Any) -> Model:
    parts = read_key(scope.model, key)
    with suppress(ValidationError, OverflowError):
        for instance in scope.source.instances(pk=tuple(parts) if parts[1:] else parts[0]):
            return cast(Model, instance)
    raise queries.not_found(scope, key)


def load_instance(request: MCPRequest, model: type[Model], key: Any) -> Model:
    scope = scope_of(Access(request, is_referred=True), model)
    instance = find_instance(scope, key)
    if scope.model is model:
        return instance
    if found := model._default_manager.using(scope.db).filter(pk=instance.pk).first():
        return found
    raise queries.not_found(scope, key)


def complete_key(request: MCPRequest, model: type[Model], prefix: str) -> list[str]:
    access = Access(request)
    try:
        scope = scope_of(access, model)
    except ToolError:
        return []
    if not scope.shows_key or "\0" in prefix or len(prefix) > lookups.MAX_PATTERN:
        return []
    plan = get_plan(access, scope, ["pk"], ["pk"])
    joins = plan.start(access, scope)
    members = key_members(scope.model)
    start = prefix.partition(",")[0] if members[1:] else prefix
    nodes: list[filters.Node] = []
    if start and not members[0].why_not("search") and members[0].kind != "json":
        nodes.append(filters.Leaf(Path((), members[0]), "istartswith", start))
    rows = plan.fetch(joins, [filters.where(joins, nodes)], conf.MAX_ROWS)
    texts = map(key_text, plan.keys_of(joins, plan.existing(joins, rows)))
    return [text for text in texts if text.lower().startswith(prefix.lower())][:MAX_COMPLETIONS]


def serialize(request: MCPRequest, value: Model | QuerySet[Any]) -> Any:
    """Return what ``query_records`` would show of these rows, as they are saved."""
    if isinstance(value, Model):
        access = Access(request, value._state.db, type(value), is_referred=True)
        scope = scope_of(access, type(value))
        if value._state.adding or value.pk is None:
            raise ToolError(f"This {scope.name} is not saved, so it cannot be shown.")
        for record in queries.read_records(access, scope, [value.pk], is_whole=True).values():
            return queries.as_dict(record)
        raise NotFound(f"The {scope.name} in the result is not among those that you may see.")
    access = Access(request, value.db, value.model, is_referred=True)
    scope = scope_of(access, value.model)
    if internals.gives_values(value):
        return serialize_values(access, scope, value)
    keys = evaluate(within(scope, value).values_list("pk", flat=True))
    records = queries.read_records(access, scope, keys, is_whole=True)
    return [queries.as_dict(records[key]) for key in keys if key in records]


def within(scope: Scope, queryset: QuerySet[Any], *conditions: Q) -> QuerySet[Any]:
    """Narrow a queryset before it is sliced, so that hidden rows leave no gaps to count."""
    if queryset.query.combinator:
        raise ToolError("A union of querysets cannot be shown. Return a list of its instances.")
    start, stop = queryset.query.low_mark, queryset.query.high_mark
    queryset = queryset.all()
    queryset.query.clear_limits()
    return queryset.filter(*conditions, pk__in=scope.source.keys())[start:stop]


def evaluate(queryset: QuerySet[Any]) -> list[Any]:
    rows = list(queryset[: conf.MAX_ROWS + 1])
    if len(rows) > conf.MAX_ROWS:
        raise ToolError(f"The result has more than {conf.MAX_ROWS} rows. Ask for fewer at once.")
    return rows


def serialize_values(access: Access, scope: Scope, queryset: QuerySet[Any]) -> list[Any]:
    """Keep the exposed columns of ``values()``, and whatever the function itself computed."""
    query = queryset.query
    computed = [*query.extra_select, *query.annotation_select]
    selected = list(query.selected or [*query.values_select, *computed])
    paths = exposed_paths(access, scope, [name for name in selected if name not in computed])
    names = [name for name in selected if name in computed or name in paths]
    if not names:
        raise ToolError(f"None of the fields of {scope.name} in the result is exposed to you.")
    if query.group_by or query.distinct or any(path.rest for path in paths.values()):
        # These rows are no records, so those that lead to hidden ones are left out.
        narrowed = within(scope, queryset, *crossings(access, paths.values()))
        rows = evaluate(narrowed.values_list(*selected))
        records = [dict(zip(selected, row, strict=True)) for row in rows]
        for name, path in paths.items():
            if path.member.mask:
                raise ToolError(f"{name!r} is masked, so the result cannot be grouped by it.")
    else:
        rows = evaluate(within(scope, queryset).values_list("pk", *computed))
        keys = [row[0] for row in rows]
        found = queries.read_records(access, scope, keys, list(paths), is_whole=True)
        shown = [(queries.as_dict(found[key]), rest) for key, *rest in rows if key in found]
        records = [
            {name: record[path.name] for name, path in paths.items()}
            | dict(zip(computed, rest, strict=True))
            for record, rest in shown
        ]
    shape = internals.iterable_of(queryset).__name__
    if shape == "FlatValuesListIterable":
        return [as_json(record[names[0]]) for record in records]
    if shape == "ValuesListIterable":
        return [as_json([record[name] for name in names]) for record in records]
    return [as_json({name: record[name] for name in names}) for record in records]


def exposed_paths(access: Access, scope: Scope, names: Iterable[str]) -> dict[str, Path]:
    paths = {}
    for name in names:
        try:
            path = access.resolve(scope, name, lookups.is_suffix)
            steps = path.to_column().steps
        except ToolError:
            continue
        if path.rest and (path.member.mask or getattr(path.member.field, "is_relation", False)):
            continue  # What follows is no transform, but a hidden field such as "year".
        paths[name] = path
        if any(step.is_many for step in steps):
            raise ToolError(f"values({name!r}) repeats rows. Return the related model's instead.")
    return paths


def crossings(access: Access, paths: Iterable[Path]) -> Iterable[Q]:
    for path in paths:
        steps = path.to_column().steps
        for index, step in enumerate(steps, start=1):
            name = "__".join(member.field.name for member in steps[:index])
            rows = access.require(step.target).source.keys()
            yield Q((f"{name}__pk__in", rows)) | Q((f"{name}__isnull", True))
