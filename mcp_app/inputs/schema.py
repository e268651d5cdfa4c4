"""JSON Schemas that every client can read, and arguments tidied against them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from itertools import chain, repeat
from typing import Any

from django.conf import settings
from django.utils import timezone
from django.utils.duration import duration_iso_string

from mcp_app.conf import conf
from mcp_app.exceptions import ToolError, did_you_mean, quote
from mcp_app.inputs import codec
from mcp_app.inputs.dates import read_date
from mcp_app.inputs.durations import read_duration
from mcp_app.inputs.numerals import DECIMAL_PATTERN, spell_number

Schema = dict[str, Any]
Problems = dict[str, list[str]]

MAX_PROBLEMS = 20
SCALARS = {int: "integer", float: "number", Decimal: "number", bool: "boolean"}
NUMERIC = ("integer", "number")
ONE_SCHEMA = ("items", "additionalProperties", "propertyNames", "not", "contains")
MANY_SCHEMAS = ("anyOf", "oneOf", "allOf", "prefixItems")
DATE_FORMATS = {"date", "date-time"}
# What some clients add to the arguments. n8n merges in its chat's input, and names the call.
CLIENTS_OWN = {
    "toolCallId",
    "sessionId",
    "chatInput",
    "wait_for_previous",
    "random_string",
    "_meta",
}
WITH_CALL_ID = {"action", "tool"}
LOOK_AROUND = ("(?=", "(?!", "(?<=", "(?<!")


def type_schema(annotation: Any) -> Schema:
    import pydantic

    return plain_schema(pydantic.TypeAdapter(annotation).json_schema())


def plain_schema(schema: Mapping[str, Any]) -> Schema:
    """Inline ``$ref``, and drop what costs bytes or breaks clients: titles and look-aheads."""
    definitions = schema.get("$defs", {})

    def visit(node: Any, within: tuple[str, ...]) -> Any:
        if not isinstance(node, Mapping):
            return node
        node = {k: v for k, v in node.items() if k not in ("$defs", "title", "discriminator")}
        if reference := node.pop("$ref", None):
            name = reference.rpartition("/")[2]
            # A type that contains itself is spelled out once.
            target = {"type": "object"} if name in within else definitions.get(name, {})
            return visit(target, (*within, name)) | visit(node, within)
        if any(mark in node.get("pattern", "") for mark in LOOK_AROUND):
            del node["pattern"]
        return with_inner(node, lambda inner: visit(inner, within))

    plain: Schema = visit(schema, ())
    return plain


def explicit_schema(node: Any) -> Any:
    """Spell out two defaults. Without them OpenAI's strict mode closes a free-form object, and
    refuses an array.
    """
    if not isinstance(node, Mapping):
        return node
    node = with_inner(node, explicit_schema)
    if "type" in node and allows(node, "object") and "properties" not in node:
        node.setdefault("additionalProperties", True)
    if "type" in node and allows(node, "array") and not isinstance(node.get("items"), dict):
        places = node.get("prefixItems", [])
        kinds = [inner for place, inner in enumerate(places) if inner not in places[:place]]
        is_tuple = node.get("items") is False or node.get("maxItems") == len(places)
        node["items"] = {}
        if is_tuple and kinds:
            node |= {"items": {"anyOf": kinds} if kinds[1:] else kinds[0], "maxItems": len(places)}
    return node


def with_inner(node: Mapping[str, Any], visit: Callable[[Any], Any]) -> Schema:
    """Return a copy of a schema in which each schema directly inside has been visited."""
    copy = dict(node)
    for key, value in node.items():
        if key in ONE_SCHEMA:
            copy[key] = visit(value)
        elif key in MANY_SCHEMAS:
            copy[key] = [visit(item) for item in value]
        elif key in ("properties", "patternProperties"):
            copy[key] = {name: visit(item) for name, item in value.items()}
    return copy


def without_clients_own(schema: Schema, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Drop what a client has added. Any other unknown name is refused: it may be a misspelling."""
    added = CLIENTS_OWN | WITH_CALL_ID if "toolCallId" in arguments else CLIENTS_OWN
    known = schema.get("properties", {})
    missing = {name.replace("_", "").lower() for name in known if name not in arguments}
    return {
        name: value
        for name, value in arguments.items()
        if name not in added or name in known or name.lower() in missing
    }


def invalid_arguments(problems: Problems) -> ToolError:
    shown = dict(list(problems.items())[:MAX_PROBLEMS])
    return ToolError("Invalid arguments. Mend these and call again:", fields=shown)


def tidy_arguments(schema: Schema, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Read arguments as they were meant. Types are left for the caller to validate."""
    problems: Problems = {}
    tidied = tidy_object(schema, arguments, "", problems)
    if problems:
        raise invalid_arguments(problems)
    return tidied


def tidy_object(
    schema: Schema, values: Mapping[str, Any], path: str, problems: Problems
) -> dict[str, Any]:
    properties = schema.get("properties", {})
    required = schema.get("required", ())
    others = schema.get("additionalProperties", bool(path) and not properties)
    tidied = {}
    for name, value in values.items():
        inner = properties.get(name)
        if type(inner) is dict and inner.get("type") == SCALARS.get(type(value), ""):
            tidied[name] = value
            continue
        if name not in properties and others is False:
            meant = same_but_for_case(name, properties)
            if meant not in properties or meant in values or meant in tidied:
                if len(problems) < MAX_PROBLEMS:
                    hint = did_you_mean(name, properties) or f" Known: {', '.join(properties)}."
                    problems[path + name[:80]] = [f"Unknown.{hint if properties else ''}"]
                continue
            name = meant
        inner = properties.get(name, others)
        if not isinstance(inner, dict):
            tidied[name] = value
        elif value not in (None, "") or name in required or takes_blank(inner, value):
            tidied[name] = tidy(inner, value, path + name, problems)
        elif name not in properties:
            tidied[name] = value
    for name in required:
        if name not in tidied:
            problems[path + name] = ["This is required."]
    return tidied


def tidy(schema: Schema, value: Any, path: str, problems: Problems) -> Any:
    declared = schema.get("type")
    if value is None or declared == SCALARS.get(type(value), "") or schema == {"type": "string"}:
        return value
    options = alternatives(schema)
    try:
        if isinstance(value, str):
            if any(allows(option, "string") for option in options):
                return tidy_string(options, value)
            value = decode_once(spell_number(value) if takes_numbers(options) else value)
        if type(value) in SCALARS:
            return tidy_scalar(options, value)
    except (ValueError, OverflowError) as error:
        problems[path] = [str(error)]
        return value
    kind = "array" if isinstance(value, list) else isinstance(value, dict) and "object"
    fitting = [option for option in options if kind and allows(option, kind)]
    if len(fitting) > 1 and isinstance(value, dict):
        fitting = [option for option in fitting if has_constants(value, option)]
    if len(fitting) != 1:
        return value
    if isinstance(value, dict):
        return tidy_object(fitting[0], value, f"{path}.", problems)
    first, rest = fitting[0].get("prefixItems", ()), fitting[0].get("items")
    return [
        tidy(inner, item, f"{path}.{n}", problems) if inner and isinstance(inner, dict) else item
        for n, (item, inner) in enumerate(zip(value, chain(first, repeat(rest)), strict=False))
    ]


def has_constants(values: Mapping[str, Any], schema: Schema) -> bool:
    """Whether an object could be this member of a union, going by the members' tags."""
    return all(
        values.get(name, inner["const"]) == inner["const"]
        for name, inner in schema.get("properties", {}).items()
        if isinstance(inner, dict) and "const" in inner
    )


def takes_numbers(options: list[Schema]) -> bool:
    return any(allows(option, kind) for option in options for kind in NUMERIC)


def tidy_scalar(options: list[Schema], value: Any) -> Any:
    """pydantic would take true for 1, and a number for seconds since 1970 or since midnight."""
    if isinstance(value, bool):
        if takes_numbers(options) and not any(allows(option, "boolean") for option in options):
            raise ValueError(f"Give a number; got {str(value).lower()}.")
    elif not takes_numbers(options):
        formats = {option.get("format") for option in options}
        if "time" in formats:
            raise ValueError(f"Write a time as HH:MM; got {value}.")
        if formats & DATE_FORMATS or "duration" in formats:
            return tidy_string(options, str(value))
    return value


def decode_once(text: str) -> Any:
    """Read ``"[1,2]"`` as a list and ``"5"`` as a number, where a string is not allowed."""
    with suppress(ValueError, ArithmeticError, RecursionError):
        value = codec.decode(text)
        if not isinstance(value, str) and not codec.is_deeper(value, conf.MAX_JSON_DEPTH):
            return value
    return text


def tidy_string(options: list[Schema], text: str) -> Any:
    options = [option for option in options if allows(option, "string")]
    if all("enum" in option or "const" in option for option in options):
        choices = [c for option in options for c in option.get("enum", [option.get("const")])]
        return same_but_for_case(text, choices)
    if all(option.get("pattern") == DECIMAL_PATTERN for option in options):
        return spell_number(text)
    if all(option.get("format") in DATE_FORMATS and "pattern" not in option for option in options):
        return spell_date(text, {option["format"] for option in options})
    if all(option.get("format") == "duration" for option in options):
        return duration_iso_string(read_duration(text))
    return text


def spell_date(text: str, formats: set[str]) -> str:
    moment = read_date(text)
    if "date" in formats and not ("date-time" in formats and isinstance(moment, datetime)):
        if isinstance(moment, datetime) and moment.time() != time():
            raise ValueError(f"{quote(text)} has a time. Give the date alone, as YYYY-MM-DD.")
        return moment.isoformat()[:10]
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    if settings.USE_TZ and timezone.is_naive(moment):
        moment = timezone.make_aware(moment)
    elif not settings.USE_TZ and timezone.is_aware(moment):
        moment = timezone.make_naive(moment)
    return moment.isoformat()


def same_but_for_case(text: str, choices: Any) -> Any:
    """Return the one choice that ``text`` spells, letter case aside; else ``text`` itself."""
    if text in choices:
        return text
    folded = text.strip().casefold()
    matches = [choice for choice in choices if str(choice).casefold() == folded]
    return matches[0] if len(matches) == 1 else text


def alternatives(schema: Schema) -> list[Schema]:
    if "type" not in schema and (options := schema.get("anyOf") or schema.get("oneOf")):
        return [inner for o in options if isinstance(o, dict) for inner in alternatives(o)]
    return [schema]


def allows(schema: Schema, kind: str) -> bool:
    declared = schema.get("type", kind)
    return bool(declared == kind or (isinstance(declared, list) and kind in declared))


def takes_blank(schema: Schema, value: str | None) -> bool:
    """Whether null or ``""`` is a value in its own right here, and not a way to omit one."""
    return any(
        allows(option, "null" if value is None else "string")
        and value in option.get("enum", [option.get("const", value)])
        and (value is None or not (option.get("format") or option.get("minLength")))
        and (value is None or "pattern" not in option)
        for option in alternatives(schema)
    )
