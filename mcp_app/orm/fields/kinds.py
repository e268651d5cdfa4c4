"""What a column holds, and whether Django's own code is all that handles it."""

from inspect import getattr_static
from typing import Any
from weakref import WeakKeyDictionary

LONG_TEXT = 500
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

replacements: WeakKeyDictionary[type, frozenset[str]] = WeakKeyDictionary()


def kind_of(field: Any) -> str:
    name: str = field.get_internal_type()
    if name in KINDS:
        return KINDS[name]
    if name.endswith(("IntegerField", "AutoField")):
        return "integer"
    return "range" if hasattr(field, "range_type") else "other"


def value_field(field: Any) -> Any:
    """Return the field that says what a column holds: for a foreign key, the one it points at."""
    while field.is_relation:
        field = field.target_field
    return field.output_field if field.generated else field


def key_fields(model: Any) -> list[Any]:
    """Return the columns of the primary key; a child model's key is known by its parent's name."""
    fields = []
    for field in model._meta.pk_fields:
        while field.is_relation and field.remote_field.parent_link:
            field = field.target_field
        fields.append(field)
    return fields


def choices_of(field: Any) -> list[tuple[Any, Any]]:
    """A field that holds a list may have choices for its items, and none for itself."""
    return field.flatchoices or []


def is_unbounded(field: Any) -> bool:
    """Whether one value can be too long for a result."""
    if field.get_internal_type() == "CharField":
        return field.max_length is None or field.max_length > LONG_TEXT
    return field.get_internal_type() == "TextField" or kind_of(field) in ("json", "base64", "array")


def is_djangos(cls: type) -> bool:
    return cls.__module__.startswith("django.")


def replaced(cls: type) -> frozenset[str]:
    """Return the names that a class has from code other than Django's."""
    if (names := replacements.get(cls)) is None:
        own = [base for base in cls.__mro__ if not is_djangos(base)]
        foreign = [base for base in own if base.__module__ not in ("builtins", "typing")]
        names = replacements[cls] = frozenset(name for base in foreign for name in base.__dict__)
    return names


def has_descriptor(field: Any, model: Any = None) -> bool:
    """Whether reading the attribute of an instance runs code other than Django's."""
    model = model or getattr(field, "model", None)
    descriptor = getattr_static(model, field.attname, None) if model else None
    return descriptor is not None and not is_djangos(type(descriptor))
