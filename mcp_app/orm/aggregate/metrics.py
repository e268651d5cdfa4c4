"""The metrics that a caller asks for, and those that a project has named."""

from contextlib import suppress
from typing import Any

from mcp_app.exceptions import ToolError, quote
from mcp_app.orm.aggregate import expressions
from mcp_app.orm.aggregate.expressions import Name, Node
from mcp_app.orm.policy.access import Access
from mcp_app.orm.policy.scopes import Scope

MAX_METRICS = 20


def declared_metrics(access: Access, scope: Scope) -> dict[str, str]:
    """Return those of a resource's metrics whose fields are all within this caller's reach."""
    declared, usable = scope.resource.metrics, {}
    for name, text in declared.items():
        with suppress(ToolError):
            for node in expressions.walk(expressions.parse(name, declared)):
                if isinstance(node, Name) and node.text != "pk":
                    access.resolve(scope, node.text)
            usable[name] = text
    return usable


def read_metrics(metrics: Any, groups: Any) -> dict[str, Any]:
    """Return each metric's text by the name that it has in the result."""
    if isinstance(metrics, str | list):
        metrics = {str(text): text for text in ([metrics] if isinstance(metrics, str) else metrics)}
    metrics = metrics or {"count": "count()"}
    if not isinstance(metrics, dict) or len(metrics) > MAX_METRICS:
        raise ToolError(f"'metrics' maps up to {MAX_METRICS} names to metrics like 'sum(total)'.")
    for name in metrics:
        if name in groups or len(name) > expressions.MAX_LENGTH:
            raise ToolError(f"Give the metric {quote(name)} a short name that no group has.")
    return metrics


def parse_metrics(access: Access, scope: Scope, metrics: dict[str, Any]) -> list[Node]:
    declared = declared_metrics(access, scope)
    return [expressions.parse(text, declared) for text in metrics.values()]
