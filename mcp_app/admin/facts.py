"""What a component's page says about its declaration."""

import inspect
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.utils.translation import gettext as _

from mcp_app.admin.results import pretty
from mcp_app.admin.rows import Row
from mcp_app.core.components import Permission
from mcp_app.inputs import codec

LISTED_KINDS = ("tool", "resource", "prompt")
BYTES_PER_TOKEN = 4


def dotted_name(source: Any) -> str:
    named = source if hasattr(source, "__qualname__") else type(source)
    return f"{named.__module__}.{named.__qualname__}"


def location(source: Any) -> str:
    with suppress(OSError, TypeError):  # Made at run time, or not in Python.
        source = inspect.unwrap(source)
        file, line = Path(inspect.getfile(source)), inspect.getsourcelines(source)[1]
        root = Path(getattr(settings, "BASE_DIR", "") or Path.cwd())
        return f"{file.relative_to(root) if file.is_relative_to(root) else file}:{line}"
    return ""


def name_permission(permission: Permission) -> str:
    if callable(permission):
        return f"{dotted_name(permission)}()"
    return permission if isinstance(permission, str) else ", ".join(permission or ())


def listed_size(row: Row) -> int:
    """The bytes that a component and its children add to the lists that clients fetch."""
    # The admin loads with every command, and these bring in mcp-types, which is slow to import.
    from mcp_app.protocol import shapes
    from mcp_app.protocol.revisions import STATELESS

    return sum(
        len(codec.encode(shapes.definition(each.shown, each.description, STATELESS)))
        for each in row.family()
        if each.component.kind in LISTED_KINDS
    )


def facts(row: Row) -> dict[str, Any]:
    component = row.component
    source = component.source or row.root.component.source
    size = listed_size(row)
    schemas = {
        _("Input schema"): getattr(row.shown, "input_schema", None),
        _("Output schema"): getattr(row.shown, "output_schema", None),
    }
    return {
        "source": source and dotted_name(source),
        "location": source and location(source),
        "permission": name_permission(component.permission),
        "size": size,
        "tokens": size // BYTES_PER_TOKEN,
        "schemas": {title: pretty(schema) for title, schema in schemas.items() if schema},
    }
