"""One condition: the lookups and transforms that are allowed, and the values that they take."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import lru_cache, partial
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import NotSupportedError
from django.db.models.fields.json import KeyTransform
from django.db.models.lookups import IsNull
from django.utils import timezone

from mcp_app.exceptions import ToolError, did_you_mean, quote
from mcp_app.inputs.form_data import read_boolean
from mcp_app.inputs.secrets import PSEUDONYM
from mcp_app.orm.fields import values
from mcp_app.orm.fields.adapters import adapter_for, is_custom
from mcp_app.orm.fields.kinds import NUMBERS, is_djangos, kind_of
from mcp_app.orm.fragments import Sql, all_of, any_of, compile_expression, compose, join
from mcp_app.orm.policy import masks
from mcp_app.orm.policy.paths import Path
from mcp_app.orm.read import json_keys
from mcp_app.orm.read.joins import Joins

Test = Callable[[str, Any], Sql]  # Compiles a lookup with its operand.

MAX_LIST = 1000
MAX_PATTERN = 1000

EQUALITY = ("exact", "in", "isnull")
ORDERED = (*EQUALITY, "gt", "gte", "lt", "lte", "range")
PATTERNS = ("iexact", "contains", "icontains", "startswith", "istartswith", "endswith", "iendswith")
GLOBS = {"iexact": "{}", "icontains": "*{}*", "istartswith": "{}*", "iendswith": "*{}"}
SIGNS = {"exact": "=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
PLAIN_KINDS = ("date", "datetime", "integer", "string", "uuid")
JSON_KEYS = ("has_key", "has_keys", "has_any_keys")
BESIDE = ("fully_lt", "fully_gt", "not_lt", "not_gt")
LOOKUPS = {
    "array": ("exact", "isnull", "contains", "contained_by", "overlap"),
    "base64": ("exact", "isnull"),
    "boolean": EQUALITY,
    "integer": ORDERED + PATTERNS,
    "ip address": EQUALITY + PATTERNS,
    "json": (*EQUALITY, *JSON_KEYS, "contains", "contained_by", "icontains"),
    "json key": (*ORDERED, *PATTERNS, *JSON_KEYS),
    "range": (*ORDERED[:-1], "contains", "contained_by", "overlap", "adjacent_to", *BESIDE),
    "string": ORDERED + PATTERNS,
    "uuid": ORDERED + PATTERNS,
}
# No regex: SQLite runs it in Python, where no time limit can stop it.
ALL_LOOKUPS = frozenset({"regex", "iregex"}.union(*LOOKUPS.values()))

DATE_PARTS = ("year", "iso_year", "quarter", "month", "week", "day", "week_day", "iso_week_day")
TIME_PARTS = ("hour", "minute", "second")
TRANSFORMS = {
    "date": DATE_PARTS,
    "datetime": ("date", "time", *DATE_PARTS, *TIME_PARTS),
    "time": TIME_PARTS,
}
MAX_SUFFIXES = 6


def is_suffix(word: str) -> bool:
    return word.lower() in ALL_LOOKUPS or word.lower() in TRANSFORMS["datetime"]


def split_lookup(path: Path) -> tuple[Path, str]:
    if path.rest and path.rest[-1].lower() in ALL_LOOKUPS:
        return path._replace(rest=path.rest[:-1]), path.rest[-1].lower()
    return path, "exact"


def transform(column: Sql, path: Path, connection: Any) -> Any:
    """Apply what follows the field's name, such as ``year`` or the keys of a JSON field."""
    expression: Any = column
    if len(path.rest) > MAX_SUFFIXES:
        raise ToolError(f"At most {MAX_SUFFIXES} words can follow {path.name!r}.")
    for word in path.rest:
        kind = kind_of(expression.output_field)
        allowed = TRANSFORMS.get(kind, ())
        if allowed and expression is column:
            path.require("order")
        if kind == "json" and json_keys.KEY.fullmatch(word):
            expression = KeyTransform(word, expression)
        elif word.lower() in allowed:
            require_time_zones(kind, connection)
            expression = expression.get_transform(word.lower())(expression)
        else:
            raise unknown_lookup(path, word, (*LOOKUPS.get(kind, ORDERED), *allowed))
    return expression


def require_time_zones(kind: str, connection: Any) -> None:
    """MySQL without its time zone tables answers null, which would pass for "no rows"."""
    if (
        kind == "datetime"
        and settings.USE_TZ
        and not connection.features.has_zoneinfo_database
        and timezone.get_current_timezone_name() != connection.timezone_name
    ):
        raise ToolError(
            "The database has no time zone tables (mysql_tzinfo_to_sql loads them), so it cannot "
            "take parts of a datetime. Filter by a range of dates instead."
        )


def unknown_lookup(path: Path, word: str, allowed: tuple[str, ...]) -> ToolError:
    return ToolError(
        f"{quote(word)} cannot follow {path.name!r}.{did_you_mean(word, allowed)} "
        f"It takes: {', '.join(allowed)}. For 'not equal', wrap the condition in \"not\"."
    )


def condition(joins: Joins, path: Path, lookup: str, value: Any) -> Sql:
    connection = joins.connection
    expression = transform(joins.column(path), path, connection)
    kind = "json key" if isinstance(expression, KeyTransform) else kind_of(expression.output_field)
    if lookup != "isnull":
        path.require("compare").require(use_of(lookup, kind))
    if lookup not in LOOKUPS.get(kind, ORDERED):
        raise unknown_lookup(path, lookup, LOOKUPS.get(kind, ORDERED))
    test: Test = partial(compare, expression, connection=connection)
    is_field = (
        path.member.field and not path.member.mask and (kind, lookup) != ("json", "icontains")
    )
    if is_field and joins.scope(path.steps).source.has_own_filter:
        test = partial(own_filter, joins, path)
    try:
        if kind == "datetime" and lookup != "isnull":
            return datetime_condition(test, lookup, value)
        operand = read_operand(expression.output_field, kind, lookup, value)
    except ValueError as error:
        hint = hint_for(path, kind, value)
        raise ToolError(f"The filter on {path.name!r} is not valid. {error}{hint}") from None
    try:
        return test(lookup, operand)
    except NotSupportedError:
        raise ToolError(f"This database has no {lookup!r} for {path.name!r}.") from None
    except (ValidationError, ValueError, TypeError, OverflowError):
        raise ToolError(f"{path.name!r} cannot be compared with {quote(value)}.") from None


def use_of(lookup: str, kind: str) -> str:
    """Return what a column must be good for, if the lookup is to mean what it says."""
    if lookup in EQUALITY or kind in ("json", "json key", "array", "range"):
        return "compare"
    if lookup not in LOOKUPS.get(kind, ORDERED):
        return "compare"  # The lookup is the fault.
    return "search" if lookup in PATTERNS else "order"


def own_filter(joins: Joins, path: Path, lookup: str, operand: Any) -> Sql:
    """Leave the condition to a QuerySet whose ``filter()`` may make something else of it."""
    keys, source = joins.keys(path.steps), joins.scope(path.steps).source
    keyword = "__".join([path.member.field.attname, *path.rest, lookup])
    matching = Sql(*source.matching(joins.connection, **{keyword: operand}))
    found = compose("(({}) IN ({}))", join(", ", keys), matching)
    wants_null = lookup == "isnull" and operand
    return any_of([found, compose("{} IS NULL", keys[0])]) if wants_null else found


def hint_for(path: Path, kind: str, value: Any) -> str:
    if path.member.target:
        return f" That is a key; to match the related record, go on with '{path.name}__<field>'."
    if isinstance(value, dict) or (isinstance(value, str) and "_" in value and kind != "string"):
        return ' To compare with another field, give {"field": "<its name>"}.'
    return ""


def between_fields(columns: list[Sql], paths: list[Path], lookup: str, connection: Any) -> Sql:
    for path in paths:
        path.require("compare" if lookup == "exact" else "order")
    left, right = (transform(*pair, connection) for pair in zip(columns, paths, strict=True))
    kinds = {kind_of(side.output_field) for side in (left, right)}
    is_alike = kinds.issubset(NUMBERS) or (
        len(kinds) == 1 and kinds.isdisjoint(["json", "array", "other"])
    )
    # Two columns hold equal values alike only if the same class has stored them.
    classes = {
        type(side.output_field) if is_custom(side.output_field) else None for side in (left, right)
    }
    is_masked = any(path.member.mask for path in paths)
    if lookup not in SIGNS or not is_alike or len(classes) > 1 or is_masked:
        raise ToolError(
            f"{paths[0].name!r} and {paths[1].name!r} cannot be compared so. Two fields must be "
            f"of one type, and the lookup one of {', '.join(SIGNS)}."
        )
    sides = [compile_expression(side, connection) for side in (left, right)]
    return compose(f"({{}} {SIGNS[lookup]} {{}})", *sides)


def compare(expression: Any, lookup: str, operand: Any, connection: Any) -> Sql:
    field = expression.output_field
    if type(expression) is Sql and is_only_a_sign(field, lookup):
        # These are the commonest conditions, and a lookup would be a fifth of a small read.
        param = field.get_db_prep_value(field.get_prep_value(operand), connection, prepared=True)
        return Sql(f"{expression.text} {SIGNS[lookup]} %s", [*expression.params, param])
    if (lookup, kind_of(field)) == ("icontains", "json") and type(expression) is Sql:
        matches = partial(compare, lookup=lookup, operand=operand, connection=connection)
        return json_keys.has_text(expression, operand, matches, connection)
    if lookup in GLOBS and connection.vendor == "sqlite" and not str(operand).isascii():
        pattern = Sql("%s", [GLOBS[lookup].format("".join(map(in_any_case, str(operand))))])
        return compose("({} GLOB {})", compile_expression(expression, connection), pattern)
    test = expression.get_lookup(lookup)(expression, operand)
    if lookup == "exact" and test.rhs is None and kind_of(field) != "json":
        test = IsNull(expression, True)  # The field stores this value, such as "", as null.
    sql = compile_expression(test, connection)
    return compose("({})", sql)  # A lookup can compile to several conditions.


def in_any_case(letter: str) -> str:
    """Return a GLOB pattern, since SQLite's LIKE knows the cases of ASCII letters only."""
    cases = {letter, letter.lower(), letter.upper(), letter.upper().lower()}
    letters = "".join(sorted(case for case in cases if len(case) == 1))
    return f"[{letters}]" if len(letters) > 1 or letter in "*?[" else letter


@lru_cache(maxsize=1024)
def is_only_a_sign(field: Any, lookup: str) -> bool:
    if lookup not in SIGNS or kind_of(field) not in PLAIN_KINDS:
        return False
    is_stock = is_djangos(type(field)) and not adapter_for(field)
    return is_stock and field.get_lookup(lookup).__module__ == "django.db.models.lookups"


def read_items(lookup: str, value: Any) -> list[Any]:
    items = values.read_list(value)
    if len(items) > MAX_LIST:
        raise ValueError(f"A list can hold {MAX_LIST} values. Ask in several calls.")
    if None in items or (lookup == "range" and len(items) != 2):
        count = "two values" if lookup == "range" else "values"
        raise ValueError(f"{lookup!r} takes a list of {count}. To match null, use 'isnull'.")
    return items


def read_operand(field: Any, kind: str, lookup: str, value: Any) -> Any:
    if lookup == "isnull":
        return read_boolean(value)
    if value is None and (kind, lookup) != ("json key", "exact"):
        raise ValueError(f"{lookup!r} cannot take null. Use 'isnull'.")
    if lookup in JSON_KEYS:
        keys = [values.read_text(item) for item in read_items(lookup, value)[:100]]
        if not keys or len(keys) == 100 or not all(map(json_keys.KEY.fullmatch, keys)):
            raise ValueError("Give under 100 keys of letters, digits, spaces, '_' and '-'.")
        return values.read_text(value) if lookup == "has_key" else keys
    if lookup in PATTERNS and (kind not in ("json", "array", "range") or lookup == "icontains"):
        if len(text := values.read_text(value)) > MAX_PATTERN:
            raise ValueError(f"The text can be {MAX_PATTERN} characters long.")
        return values.find_choice(field, text) or text if lookup == "iexact" else text
    is_list = lookup in ("in", "range")
    items = read_items(lookup, value) if is_list else [value]
    if field is masks.FIELD:
        if not all(PSEUDONYM.fullmatch(str(item)) for item in items):
            raise ValueError("It is masked, and so matches only the pseudonyms that results show.")
        return items if is_list else value
    if (kind, lookup) == ("range", "contains") and not isinstance(value, list | dict):
        field = field.base_field
    operands = [values.read_value(field, item) for item in items]
    if kind == "json key" and lookup != "exact" and any(type(o) in (list, dict) for o in operands):
        raise ValueError(f"{lookup!r} compares with text or a number.")
    if lookup in EQUALITY:
        for operand in operands:
            values.check_choice(field, operand)
    return operands if is_list else operands[0]


def datetime_condition(test: Test, lookup: str, value: Any) -> Sql:
    """Take a bare date as that whole day, in a form that an index can serve."""
    if lookup == "in":
        items = read_items(lookup, value)
        if len(items) > 100:
            raise ValueError("A list of dates can hold 100. Use 'range'.")
        return any_of([datetime_condition(test, "exact", item) for item in items])
    if lookup in ("range", "exact"):
        ends = read_items(lookup, value) if lookup == "range" else [value, value]
        pairs = zip(("gte", "lte"), ends, strict=True)
        return all_of([datetime_condition(test, *pair) for pair in pairs])
    moment = values.read_moment(value)
    if not isinstance(moment, datetime) and lookup in ("gt", "lte"):
        moment, lookup = moment + timedelta(days=1), "gte" if lookup == "gt" else "lt"
    return test(lookup, values.as_datetime(moment))
