"""What the names in a resource's ``fields`` stand for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

from django.db.models import DecimalField, Model
from django.db.models.expressions import Col

from mcp_app.inputs.secrets import is_secret_field
from mcp_app.orm.fields.adapters import USES, FieldAdapter, adapter_for
from mcp_app.orm.fields.kinds import (
    NUMBERS,
    has_descriptor,
    is_djangos,
    key_fields,
    kind_of,
    value_field,
)
from mcp_app.orm.policy import masks
from mcp_app.orm.resources import ModelResource

# What Django's own fields cannot be used for. Anything can be compared.
UNFIT = {
    "order": ("json", "base64", "array"),
    "group": ("json", "base64"),
}
FIT = {
    "sum": (*NUMBERS, "duration"),
    "search": ("string", "json", "integer", "uuid", "ip address"),
}


def annotated_field(expression: Any) -> Any:
    """Django gives a Case or a Coalesce its first column's decimal places; others may have more."""
    field = value_field(expression.output_field)
    if kind_of(field) == "decimal" and field.decimal_places is not None:
        for part in expression.flatten():
            column = value_field(part.output_field) if isinstance(part, Col) else field
            if kind_of(column) == "decimal" and (column.decimal_places or 0) > field.decimal_places:
                return DecimalField()
    return field


@dataclass(frozen=True, eq=False)
class Member:
    """A model field, a relation, an annotation or a property."""

    name: str
    field: Any = None  # Of the model, or a reverse relation.
    expression: Any = None  # An annotation.
    getter: Callable[[Any], Any] | None = None  # Computes a value from an instance.
    doc: str = ""
    mask: str = ""  # If it is masked, the name from which its pseudonyms are derived.

    @cached_property
    def target(self) -> Any:
        """The model that this leads to. A key declared as ``customer_id`` leads nowhere."""
        if self.field is None or self.name == getattr(self.field, "attname", "") != self.field.name:
            return None
        return self.field.related_model

    @cached_property
    def is_many(self) -> bool:
        return bool(self.target and (self.field.one_to_many or self.field.many_to_many))

    @cached_property
    def is_shared(self) -> bool:
        """Whether several rows can lead to the same related row."""
        return bool(self.target and (self.field.many_to_one or self.field.many_to_many))

    @cached_property
    def is_remote(self) -> bool:
        """Whether this is a relation whose key is not kept in the row itself."""
        return self.is_many or bool(self.target and not self.field.concrete)

    @property
    def has_keys(self) -> bool:
        return not (self.getter or self.target) and self.kind == "json"

    @property
    def is_masked(self) -> bool:
        return bool(self.mask)

    @property
    def can_mask(self) -> bool:
        """A key is also in the rows that point at it, and in every address of its record."""
        if self.field is None:
            return True
        opts = self.field.model._meta
        if self.field.is_relation or self.field in opts.pk_fields:
            return False
        models = opts.apps.get_models(include_auto_created=True) if self.field.unique else ()
        keys = (key for model in models for key in model._meta.local_fields if key.is_relation)
        return not any(self.field in key.foreign_related_fields for key in keys)

    @property
    def column(self) -> str:
        return self.field.column if self.field else self.name

    @cached_property
    def stored_field(self) -> Any:
        return value_field(self.field) if self.field else annotated_field(self.expression)

    @cached_property
    def output_field(self) -> Any:
        return masks.FIELD if self.mask else self.stored_field

    @cached_property
    def kind(self) -> str:
        return kind_of(self.output_field)

    @cached_property
    def source(self) -> Any:
        """The expression whose converters turn the stored value into Python's."""
        return (not self.mask and self.expression) or Col("source", self.output_field)

    @property
    def adapter(self) -> FieldAdapter | None:
        return None if self.getter or self.is_remote else adapter_for(self.output_field)

    @property
    def units(self) -> Sequence[str]:
        """The fields beside this one that its amounts are in, such as a currency."""
        is_own = self.field and not self.field.is_relation
        return adapter.units if is_own and (adapter := self.adapter) else ()

    def is_stock(self, model: type[Model]) -> bool:
        """Whether Django's own code is all that stands between the column and the attribute."""
        if self.getter or self.adapter or not is_djangos(type(self.field or self.stored_field)):
            return False
        return not (self.field and has_descriptor(self.field, model))

    def why_not(self, use: str) -> str:
        """Return why it cannot be compared, ordered, grouped, summed or searched in SQL; or ""."""
        if self.getter:
            reason = "it is computed outside the database"
        elif self.mask:
            reason = "" if use in ("compare", "group") else "it is masked"
        elif self.is_remote:
            reason = ""
        elif self.adapter:
            reason = "" if use in self.adapter.uses else self.adapter.reason
        else:
            is_fit = self.kind in FIT[use] if use in FIT else self.kind not in UNFIT.get(use, ())
            reason = "" if is_fit else f"it is of type {self.kind}"
        return reason and f"{self.name!r} cannot be {USES[use]}, since {reason}."


@cache
def key_members(model: type[Model]) -> tuple[Member, ...]:
    return tuple(Member(field.name, field) for field in key_fields(model))


def expand(model: type[Model], fields: Sequence[str], exclude: Sequence[str]) -> list[str]:
    """Spell out ``"__all__"`` and ``"pk"``."""
    names: list[str] = []
    for name in [fields] if isinstance(fields, str) else fields:
        if name == "__all__":
            names += public_names(model)
        elif name == "pk":
            names += [member.name for member in key_members(model)]
        else:
            names.append(name)
    return [name for name in dict.fromkeys(names) if name not in exclude]


def public_names(model: type[Model]) -> Iterable[str]:
    for field in (*model._meta.concrete_fields, *model._meta.many_to_many):
        if not is_secret_field(field) and not getattr(field.remote_field, "parent_link", False):
            yield field.name


def find_field(model: type[Model], name: str) -> Any:
    for field in model._meta.get_fields():
        accessor = getattr(field, "accessor_name", None)
        if name in (field.name, getattr(field, "attname", None), accessor):
            return field
    return None


def spellings(model: type[Model], name: str) -> set[str]:
    """Return the names under which one field can be declared, its choices' label included."""
    if name.startswith("get_") and name.endswith("_display"):
        return {name, name.removeprefix("get_").removesuffix("_display")}
    field = find_field(model, name)
    return {name, *(getattr(field, kind, None) or name for kind in ("name", "attname"))}


@lru_cache(maxsize=2048)
def find_members(resource: ModelResource, fields: tuple[str, ...]) -> Mapping[str, Member | None]:
    """Return what each name stands for. An amount brings its units, which are part of it."""
    members: dict[str, Member | None] = {}
    for name in expand(resource.model, fields, resource.exclude):
        member = members[name] = find_member(resource, name)
        for unit in member.units if member else ():
            if unit not in resource.exclude:
                members[unit] = find_member(resource, unit)
    return members


def find_member(resource: ModelResource, name: str) -> Member | None:
    """Return what ``name`` stands for, or None if it can only be an annotation."""
    field = find_field(resource.model, name)
    if field is not None and (field.related_model or getattr(field, "column", None)):
        return Member(name, field)
    if not hasattr(ModelResource, name) and callable(getattr(type(resource), name, None)):
        method = getattr(resource, name)
        return Member(name, getter=method, doc=method.__doc__ or "")
    attribute = getattr(resource.model, name, None)
    if (attribute is None and field is None) or getattr(attribute, "alters_data", False):
        return None

    def getter(instance: Model) -> Any:
        value = getattr(instance, name)
        return value() if callable(attribute) else value

    function = getattr(attribute, "fget", None) or getattr(attribute, "func", attribute)
    return Member(name, getter=getter, doc=(callable(function) and function.__doc__) or "")
