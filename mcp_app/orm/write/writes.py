"""Creating and changing records. The call's transaction undoes whatever is then refused."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import DataError, IntegrityError, router, transaction
from django.db.models import Model

from mcp_app.conf import conf
from mcp_app.core.components import Component
from mcp_app.exceptions import Forbidden, ToolError, did_you_mean, quote
from mcp_app.orm.fields.values import check_choice, read_list, read_value
from mcp_app.orm.instances import find_instance
from mcp_app.orm.policy.access import Access, find_model
from mcp_app.orm.policy.members import Member, can_write, find_field, key_members, value_field
from mcp_app.orm.policy.scopes import Scope, pinned_database, queryset_of
from mcp_app.orm.read import queries
from mcp_app.orm.read.plans import MAX_FIELDS
from mcp_app.orm.write import history, validation
from mcp_app.runtime.request import MCPRequest


def allows(request: MCPRequest, model: Component, operation: str) -> bool:
    return request.gate.get("operation", f"{model.name}.{operation}") is not None


class Refused(IntegrityError):
    """The database refused a row. It can be asked why only once the transaction is undone."""

    def __init__(self, instance: Model, known: set[str]):
        self.instance, self.known = instance, known


@contextmanager
def writing(request: MCPRequest, name: Any, operation: str) -> Iterator[tuple[Access, Scope]]:
    """Open a transaction, and read from the database that is written: a replica would lag."""
    component = find_model(request, name)
    if not allows(request, component, operation):
        raise Forbidden(
            f"You cannot {operation} {component.name}. describe_models says what you can."
        )
    model = component.resource.model
    pinned = pinned_database(queryset_of(component.resource, request))
    access = Access(request, using=pinned or router.db_for_write(model), home=model)
    try:
        with transaction.atomic(access.using):
            yield access, access.require(model)
    except (IntegrityError, DataError) as refusal:
        if isinstance(refusal, Refused):
            with reporting(model, refusal.known):
                validation.explain_refusal(refusal.instance, refusal.known)
        raise ToolError(
            "The database refused this: a required value is missing or out of range, a unique one "
            "is taken, or other records depend on this one. Nothing was changed."
        ) from None


@contextmanager
def reporting(model: type[Model], known: set[str]) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        fields = validation.by_field(error, known)
        summary = [
            f"The {model._meta.label_lower} was not saved.",
            *fields.pop(NON_FIELD_ERRORS, []),
        ]
        raise ToolError(" ".join(summary), fields=fields) from None


def lock(scope: Scope, key: Any) -> Model:
    """Lock the row, then read it, so that saving it undoes nobody's change."""
    rows = scope.model._base_manager.using(scope.db).filter(pk=find_instance(scope, key).pk)
    list(rows.select_for_update().order_by())  # Whole, which takes in a parent model's table.
    return find_instance(scope, key)


def writable_fields(access: Access, scope: Scope, instance: Model | None = None) -> dict[str, Any]:
    names = scope.resource.get_writable_fields(access.request, instance)
    fields = [find_field(scope.model, name) for name in names]
    fixed = [key.field for key in key_members(scope.model)] if instance else []
    return {field.name: field for field in fields if can_write(field) and field not in fixed}


def create(request: MCPRequest, model: Any, values: Any) -> Any:
    with writing(request, model, "create") as (access, scope):
        initial = scope.resource.get_initial(request)
        instance = scope.model(**initial)
        instance._state.db = scope.db
        return save(access, scope, instance, values, is_empty=not initial)


def update(request: MCPRequest, model: Any, pk: Any, values: Any) -> Any:
    with writing(request, model, "update") as (access, scope):
        instance = lock(scope, pk)
        if not scope.resource.has_change_permission(request, instance):
            raise Forbidden(f"You may not change this {scope.name}.")
        if not values:
            raise ToolError("'values' is empty. Give the fields to change.")
        return save(access, scope, instance, values)


def save(access: Access, scope: Scope, instance: Model, given: Any, is_empty: bool = False) -> Any:
    request, resource, change = access.request, scope.resource, not instance._state.adding
    writable = writable_fields(access, scope, instance if change else None)
    form_class, form = resource.get_form(request, instance if change else None), None
    values = read_values(access, scope, instance, given, writable)
    links = {f: hidden_links(access, instance, f) for f in values if f.many_to_many}
    known = {*scope.members, *writable, *getattr(form_class, "declared_fields", ())}
    with reporting(scope.model, known):
        if form_class is None:
            validation.apply_to_model(instance, values, writable)
        else:
            form = validation.open_form(form_class, instance, is_empty)
            validation.apply_to_form(form, values, writable)
            instance = form.save(commit=False)
        validation.refuse_overwriting(instance)
        try:
            resource.save_model(request, instance, form, change)
        except IntegrityError:
            raise Refused(instance, known) from None
    for field, hidden in links.items():
        if form is None:
            getattr(instance, field.name).set([*values[field], *hidden])
        elif hidden:
            keys = [*(row.pk for row in form.cleaned_data[field.name]), *hidden]
            rows = field.related_model._base_manager.using(scope.db)
            form.cleaned_data[field.name] = rows.filter(pk__in=keys)
    if form is not None:
        resource.save_related(request, form, change)
    log(request, instance, values if change else None, writable)
    return reread(access, scope, instance)


def log(request: MCPRequest, instance: Model, changed: Any, writable: Mapping[str, Any]) -> None:
    try:
        if changed is None:
            history.log(request, instance, "ADDITION", {"added": {}})
        else:
            names = [str(field.verbose_name) for field in changed]
            history.log(request, instance, "CHANGE", {"changed": {"fields": names}})
    except history.Unnamed as error:
        stored = vars(instance)
        empty = [
            name for name, f in writable.items() if validation.is_blank(stored.get(f.attname, 0))
        ]
        mend = f" These have no value: {', '.join(empty)}." if empty else ""
        raise ToolError(f"The {instance._meta.label_lower} was not saved. {error}{mend}") from None


def reread(access: Access, scope: Scope, instance: Model) -> Any:
    access = Access(access.request, access.using, access.home)  # get_queryset() may now differ.
    for record in queries.read_records(access, access.require(scope.model), [instance.pk]).values():
        return record
    raise Forbidden(f"This would put the {scope.name} outside the rows that you may see.")


def hidden_links(access: Access, instance: Model, field: Any) -> list[Any]:
    """Return the linked keys that the caller cannot see, and so cannot have meant to drop."""
    if instance._state.adding:
        return []
    linked = getattr(instance, field.name).values_list("pk", flat=True)
    return list(linked.exclude(pk__in=access.require(field.related_model).source.keys()))


def read_values(
    access: Access, scope: Scope, instance: Model, given: Any, writable: Mapping[str, Any]
) -> dict[Any, Any]:
    if not isinstance(given, dict) or len(given) > MAX_FIELDS:
        raise ToolError(f"'values' maps the names of fields to values; not {quote(given)}.")
    spellings = {name.casefold(): f for f in writable.values() for name in (f.name, f.attname)}
    values, errors = {}, {}
    for name, value in given.items():
        field = writable.get(name) or spellings.get(name.strip().casefold())
        try:
            if field is None:
                # A field that can only be read is no slip of the pen for one with a similar name.
                mend = "" if access.member(scope, name) else did_you_mean(name, writable)
                mend = mend or f" Writable: {', '.join(writable)}."
                raise ValueError(f"There is no such field to write.{mend}")
            if field in values:
                raise ValueError("This field is given twice.")
            values[field] = read_field(access, instance, field, value)
        except ValueError as error:
            errors[name[:80]] = [str(error)]
    if errors:
        raise ToolError(f"The {scope.name} was not saved.", fields=errors)
    return values


def read_field(access: Access, instance: Model, field: Any, value: Any) -> Any:
    if field.many_to_many:
        return related_rows(access, field, [] if value in (None, "") else read_list(value))
    if value == "" and (field.is_relation or not field.empty_strings_allowed):
        value = None
    if value is None and not field.null:
        if not (field.blank and field.empty_strings_allowed):
            raise ValueError(str(field.error_messages["null"]))
        return ""
    try:
        parsed = read_value(value_field(field), value)
    except ValueError as error:
        hint = " Give the related record's key, which query_records finds."
        raise ValueError(f"{error}{hint if field.is_relation else ''}") from None
    if not field.is_relation or value is None:
        check_choice(field, parsed)
        return parsed
    if not instance._state.adding and parsed == getattr(instance, field.attname):
        return getattr(instance, field.name)
    return related_rows(access, field, [value])[0]


def related_rows(access: Access, field: Any, given: list[Any]) -> list[Model]:
    """Find the rows that keys point at, among those that the caller may see."""
    target = access.get(field.related_model)
    if target is None:
        model = field.related_model
        raise ValueError(
            f"This points at {model._meta.label_lower}, which is not available to you, so no value "
            "will do. The project must declare that model, as in "
            f'mcp.model({model.__name__}, fields=["pk"]), switch it on and let you view it.'
        )
    if len(given) > conf.MAX_ROWS or None in given:
        raise ValueError(f"Give a list of at most {conf.MAX_ROWS} keys.")
    key = Member("key", field.related_model._meta.pk if field.many_to_many else field.target_field)
    keys = [read_value(key.output_field, item) for item in given]
    rows = target.source.instances(**{f"{key.field.attname}__in": keys})
    found = {getattr(row, key.field.attname): row for row in rows}
    for item, parsed in zip(given, keys, strict=True):
        if parsed not in found:
            raise ValueError(str(queries.not_found(target, item)))
    if field.many_to_many:  # A model validates its foreign keys, but not its links.
        validation.check_limit(field, keys, target.db)
    return [found[parsed] for parsed in keys]
