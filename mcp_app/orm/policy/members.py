"""What the names in a resource's ``fields`` stand for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

from django.db import connection
from django.db.models import DecimalField, FileField, Model
from django.db.models.expressions import Col

from mcp_app.inputs.secrets import is_secret_field
from mcp_app.orm.resources import ModelResource

NUMBERS = ("integer", "decimal", "float")
KINDS = {
    "ArrayField": "array",
    "BinaryField": "base64",
    "BooleanField": "boolean",
    "CharField": "string",
    "DateField": "date",
    "DateTimeField": "datetime",
    "DecimalField": "decimal",
    "DurationField": "duration",
    "FileField": "string",
    "FilePathField": "string",
    "FloatField": "float",
    "GenericIPAddressField": "ip address",
    "JSONField": "json",
    "SlugField": "string",
    "TextField": "string",
    "TimeField": "time",
    "UUIDField": "uuid",
}


def kind_of(field: Any) -> str:
    name: str = field.get_internal_type()
    return KINDS.get(name) or (
        "integer" if name.endswith(("IntegerField", "AutoField")) else "other"
    )


def is_custom(field: Any) -> bool:
    """Whether the field turns what is stored into a value of its own."""
    return hasattr(field, "from_db_value") and kind_of(field) not in ("json", "array")


def stores_text(field: Any) -> bool:
    """Whether the column holds text as it is given, and not encrypted or encoded."""
    if kind_of(field) != "string" or not is_custom(field):
        return kind_of(field) == "string"
    try:
        return bool(field.get_db_prep_save("1", connection) == "1")
    except Exception:  # It takes only values of its own.
        return False


def value_field(field: Any) -> Any:
    """Return the field that says what a column holds: for a foreign key, the one it points at."""
    while field.is_relation:
        field = field.target_field
    return field.output_field if field.generated else field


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

    @cached_property
    def output_field(self) -> Any:
        return value_field(self.field) if self.field else annotated_field(self.expression)

    @cached_property
    def kind(self) -> str:
        return kind_of(self.output_field)

    @cached_property
    def source(self) -> Any:
        """The expression whose converters turn the stored value into Python's."""
        return self.expression or Col("source", self.output_field)


@cache
def key_members(model: type[Model]) -> tuple[Member, ...]:
    """Return the columns of the primary key; a child model's key is known by its parent's name."""
    members = []
    field: Any
    for field in model._meta.pk_fields:
        while field.is_relation and field.remote_field.parent_link:
            field = field.target_field
        members.append(Member(field.name, field))
    return tuple(members)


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


def can_write(field: Any) -> bool:
    """A file's name would point anywhere in storage, and a through model has rules of its own."""
    if field is None or field.auto_created or isinstance(field, FileField):
        return False
    if field.many_to_many:
        return bool(field.remote_field.through._meta.auto_created)
    return bool(field.concrete and not field.generated)


def find_field(model: type[Model], name: str) -> Any:
    for field in model._meta.get_fields():
        accessor = getattr(field, "accessor_name", None)
        if name in (field.name, getattr(field, "attname", None), accessor):
            return field
    return None


@lru_cache(maxsize=2048)
def find_members(resource: ModelResource, fields: tuple[str, ...]) -> Mapping[str, Member]:
    names = expand(resource.model, fields, resource.exclude)
    return {name: member for name in names if (member := find_member(resource, name))}


def find_member(resource: ModelResource, name: str) -> Member | None:
    """Return what ``name`` stands for, or None if it can only be an annotation."""
    field = find_field(resource.model, name)
    if field is not None and (field.related_model or not field.is_relation):
        return Member(name, field)
    if not hasattr(ModelResource, name) and callable(getattr(type(resource), name, None)):
        method = getattr(resource, name)
        return Member(name, getter=method, doc=method.__doc__ or "")
    attribute = getattr(resource.model, name, None)
    if attribute is None or getattr(attribute, "alters_data", False):
        return None

    def getter(instance: Model) -> Any:
        value = getattr(instance, name)
        return value() if callable(attribute) else value

    function = getattr(attribute, "fget", None) or getattr(attribute, "func", attribute)
    return Member(name, getter=getter, doc=(callable(function) and function.__doc__) or "")
