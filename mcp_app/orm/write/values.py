"""A caller's values as the fields' own, and whether a row holds them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.db.models import FileField, JSONField, Model

from mcp_app.conf import conf
from mcp_app.exceptions import ToolError, did_you_mean, quote
from mcp_app.inputs import codec
from mcp_app.inputs.secrets import is_secret_field
from mcp_app.orm.fields.kinds import value_field
from mcp_app.orm.fields.output import as_json
from mcp_app.orm.fields.values import check_choice, read_list, read_value
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.scopes import Scope
from mcp_app.orm.policy.sources import Source
from mcp_app.orm.read import queries
from mcp_app.orm.write import effects, files, links, rights, validation
from mcp_app.orm.write.finding import read_pk

BRACKETED = re.compile(r"\s*[\[{].*[\]}]\s*", re.DOTALL)


def read_values(
    access: Access, scope: Scope, row: Model, given: Mapping[str, Any], writable: Mapping[str, Any]
) -> dict[Any, Any]:
    """Return the values by field."""
    values, errors = {}, {}
    for name, value in given.items():
        field = writable.get(name) or find_respelled(name, writable)
        try:
            if field is None:
                # A field that can only be read is no slip of the pen for one with a similar name.
                mend = "" if access.member(scope, name) else did_you_mean(name, writable)
                mend = mend or f" Writable: {', '.join(writable)}."
                raise ValueError(f"There is no such field to write.{mend}")
            if field in values:
                raise ValueError("This field is given twice.")
            values[field] = read_field(access, row, field, value)
        except ValueError as error:
            errors[name[:80]] = [str(error)]
    if errors:
        raise ToolError(f"The {scope.name} was not saved.", fields=errors)
    return values


def find_respelled(name: str, writable: Mapping[str, Any]) -> Any:
    for field in writable.values():
        spellings = (field.name, getattr(field, "attname", field.name))
        if name.strip().casefold() in map(str.casefold, spellings):
            return field
    return None


def read_field(access: Access, row: Model, field: Any, value: Any) -> Any:
    if rights.is_children(field):
        raise ValueError("Give a list of records, each as an object of its values.")
    if field.many_to_many:
        return related_rows(access, field, [] if value in (None, "") else read_list(value))
    if isinstance(field, FileField):
        return files.read_upload(field, value)
    if value == "" and (field.is_relation or not field.empty_strings_allowed):
        value = None
    if value is None and not field.null:
        if not (field.blank and field.empty_strings_allowed):
            raise ValueError(str(field.error_messages["null"]))
        return ""
    if isinstance(field, JSONField) and isinstance(value, str) and BRACKETED.fullmatch(value):
        try:
            value = codec.decode(value)
        except (ValueError, ArithmeticError, RecursionError):
            raise ValueError(
                f"{quote(value)} is not JSON. Give the value itself, not text."
            ) from None
    try:
        parsed = read_value(value_field(field), value)
    except ValueError as error:
        hint = " Give the related record's key, which query_records finds."
        raise ValueError(f"{error}{hint if field.is_relation else ''}") from None
    if not field.is_relation or value is None:
        check_choice(field, parsed)
        return parsed
    if not row._state.adding and parsed == getattr(row, field.attname):
        return getattr(row, field.name)
    return related_rows(access, field, [value])[0]


def target_of(access: Access, field: Any) -> Scope:
    """A token that is limited to one operation can still name the rows that it refers to."""
    model, gate = field.related_model, access.request.gate
    component = gate.declared("model", model._meta.label_lower)
    if component is None or not gate.referable(component):
        raise ValueError(
            f"This points at {model._meta.label_lower}, which is not available to you, so no value "
            "will do. The project must declare that model, as in "
            f'mcp.model({model.__name__}, fields=["pk"]), switch it on and let you view it.'
        )
    return access.behind(model)


def related_rows(access: Access, field: Any, given: list[Any]) -> list[Model]:
    """Find the rows that keys point at, among those that the caller may see."""
    target = target_of(access, field)
    if len(given) > conf.MAX_ROWS or None in given:
        raise ValueError(f"Give a list of at most {conf.MAX_ROWS} keys.")
    key = field.related_model._meta.pk if field.many_to_many else field.target_field
    try:
        keys = [read_value(value_field(key), item) for item in given]
    except ValueError as error:
        raise ValueError(f"{error} Give a list of keys, which query_records finds.") from None
    source = target.source
    if field.many_to_many and source.has_stock_rows and source.is_plain:  # Links need only keys.
        source = Source(source.queryset.using(source.db).select_related(None).only("pk"))
    rows = source.instances(**{f"{key.attname}__in": keys})
    found = {getattr(row, key.attname): row for row in rows}
    for item, parsed in zip(given, keys, strict=True):
        if parsed not in found:
            raise ValueError(str(queries.not_found(target, item)))
    if field.many_to_many:  # A model validates its foreign keys, but not its links.
        validation.check_limit(field, keys, target.db)
    return [found[parsed] for parsed in keys]


def check_generic_keys(access: Access, row: Model, sent: Mapping[Any, Any]) -> None:
    """A ``GenericForeignKey`` to a declared model is held to its scope, as any other key is."""
    keys: list[Any] = row._meta.private_fields
    for key in keys:
        if not (hasattr(key, "fk_field") and {key.ct_field, key.fk_field} & {f.name for f in sent}):
            continue
        kind, given = getattr(row, key.ct_field, None), getattr(row, key.fk_field)
        model = None if kind is None or validation.is_blank(given) else kind.model_class()
        if model and (scopes := effects.governing(access, model)):
            usable = [
                s for s in scopes if s.component and access.request.gate.referable(s.component)
            ]
            if not any(scope.existing([read_pk(model, given)]) for scope in usable):
                raise queries.not_found(scopes[0], given)


def check_expected(access: Access, scope: Scope, row: Model, expect: Mapping[str, Any]) -> None:
    """Values are compared as they are shown, so a masked one cannot be guessed."""
    errors = {}
    for name, value in expect.items():
        path = access.resolve(scope, name)
        member, field = path.member, path.member.field
        is_links = field in row._meta.many_to_many and not path.hides_key
        if path.steps or (member.is_remote and not is_links):
            raise ToolError(f"'expect' takes the record's own fields, and not {quote(name)}.")
        if is_links:
            shown = as_json(sorted(links.split(access, row, field)[0]))
        else:
            shown = scope.show(row, member)
        is_same = shown == value
        with suppress(ValueError, AttributeError):  # Some descriptors refuse to be set.
            if is_links:
                is_same = {*map(str, shown)} == {*map(str, read_list(value))}
            elif not is_same and field and not member.is_masked:
                is_same = is_equal(field, read_value(member.output_field, value), row)
        if not is_same:
            errors[name] = [f"It is now {quote(shown)}, not {quote(value)}."]
    if errors:
        message = f"The {scope.name} is not as expected. Read it again, and decide anew."
        raise ToolError(message, fields=errors)


def is_equal(field: Any, value: Any, row: Model) -> bool:
    held = getattr(row, field.attname)
    if value == held or (validation.is_blank(value) and validation.is_blank(held)):
        return True
    wrapped = validation.as_held(row, field.attname, value)
    return bool(wrapped == held or as_json(wrapped, field) == as_json(held, field))


def holds(row: Model, old: Model | None, field: Any, sent: Any, cleaned: Any) -> bool:
    """Whether a saved row has the value that was sent. Text may have been tidied."""
    held = getattr(row, field.attname)
    earlier = getattr(old, field.attname) if old else None
    if isinstance(field, FileField):
        return bool(held) == bool(sent)
    if isinstance(sent, Model):
        sent = getattr(sent, field.target_field.attname)
    # A new row's empty field is for the project to fill, as a slug is.
    if is_equal(field, sent, row) or (old is None and validation.is_blank(sent)):
        return True
    if field.is_relation or not isinstance(sent, str) or validation.is_blank(held):
        return False
    is_alike = letters(sent) == letters(str(held))
    if held == earlier:  # save() may have passed the field by.
        return is_alike and held == cleaned
    # Validation completes a URL, and a password is stored as its hash.
    return bool(is_alike or held == cleaned or is_secret_field(field))


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()
