"""OpenTelemetry spans around calls, in a project that has set up a tracer provider."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from mcp_app.conf import VERSION
from mcp_app.core.context import Call
from mcp_app.exceptions import ProtocolError

KEYS = ("traceparent", "tracestate", "baggage")
MAX_VALUE = 8192
METHODS = {"tool": "tools/call", "resource": "resources/read", "prompt": "prompts/get"}
NO_SPAN = nullcontext()


def is_on() -> bool:
    # Whoever sets up a provider imports this module, so we never pay for the import.
    trace = sys.modules.get("opentelemetry.trace")
    read = getattr(trace, "get_tracer_provider", None)
    return bool(trace and read and not isinstance(read(), trace.ProxyTracerProvider))


def carrier(call: Call) -> dict[str, str]:
    """Return the trace context of a call. As the ``meta`` of a later one, it continues there."""
    for source in (call.meta, call.request.header_map):
        if "traceparent" in source:
            given = {key: source.get(key) for key in KEYS}
            return {k: v for k, v in given.items() if isinstance(v, str) and len(v) <= MAX_VALUE}
    current: dict[str, str] = {}
    if is_on():
        from opentelemetry import propagate

        propagate.inject(current)
    return current


def span(call: Call) -> AbstractContextManager[Any]:
    return recording(call) if is_on() else NO_SPAN


@contextmanager
def recording(call: Call) -> Iterator[None]:
    """Names follow OpenTelemetry's conventions for MCP. No argument or error text is recorded."""
    from opentelemetry import context, propagate, trace

    kind, name = call.component.kind, call.component.name
    method = METHODS.get(kind, kind)
    attributes = {"mcp.method.name": method, "mcp_app.component": call.component.key}
    if kind != "resource":
        attributes[f"gen_ai.{kind}.name"] = name
    token = context.attach(propagate.extract(carrier(call), context.get_current()))
    try:
        with trace.get_tracer("mcp_app", VERSION).start_as_current_span(
            method if kind == "resource" else f"{method} {name}",
            kind=trace.SpanKind.SERVER,
            attributes=attributes,
            record_exception=False,
            set_status_on_exception=False,
        ) as current:
            try:
                yield
            except Exception as error:
                cause = type(error).__qualname__
                is_result = kind == "tool" and not isinstance(error, ProtocolError)
                current.set_attribute("error.type", "tool_error" if is_result else cause)
                current.set_status(trace.StatusCode.ERROR, cause)
                raise
    finally:
        context.detach(token)
