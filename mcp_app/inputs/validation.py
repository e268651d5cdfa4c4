"""Validation by pydantic and by JSON Schema, with errors that a model can act on.

Both libraries are slow to import, so each waits for its first use.
"""

from itertools import islice
from typing import Any

from mcp_app.exceptions import ProtocolError, quote
from mcp_app.inputs.schema import MAX_PROBLEMS, Problems, Schema, invalid_arguments


def validate(validator: Any, values: Any, context: Any = None) -> Any:
    import pydantic

    try:
        return validator.validate_python(values, context=context)
    except pydantic.ValidationError as error:
        problems: Problems = {}
        for detail in error.errors(include_url=False, include_context=False)[:MAX_PROBLEMS]:
            given = "" if detail["type"] == "missing" else f"; got {quote(detail['input'])}"
            path = ".".join(map(str, detail["loc"]))[:200] or "arguments"
            problems.setdefault(path, []).append(f"{detail['msg']}{given}.")
        raise invalid_arguments(problems) from None


def dialect_of(schema: Schema) -> Any:
    """Return the validator class of a schema's dialect, or None if there is none."""
    import jsonschema

    default: Any = None if "$schema" in schema else jsonschema.Draft202012Validator
    return jsonschema.validators.validator_for(schema, default)


def fault_in(schema: Schema) -> str | None:
    import jsonschema

    if (dialect := dialect_of(schema)) is None:
        return f"The JSON Schema dialect {quote(schema['$schema'])} is not supported."
    try:
        dialect.check_schema(schema)
    except jsonschema.SchemaError as error:
        return f"The JSON Schema is not valid at {error.json_path}: {error.message}."
    return None


def validate_json_schema(schema: Schema, values: Any) -> None:
    import referencing

    if (dialect := dialect_of(schema)) is None:
        raise ProtocolError(str(fault_in(schema)))
    # An empty registry keeps a $ref from being fetched over the network.
    errors = dialect(schema, registry=referencing.Registry()).iter_errors(values)
    problems: Problems = {}
    for error in islice(errors, MAX_PROBLEMS):
        path = ".".join(map(str, error.absolute_path))[:200] or "arguments"
        problems.setdefault(path, []).append(f"{error.message[-200:]}.")
    if problems:
        raise invalid_arguments(problems)
