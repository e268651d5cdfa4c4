import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.production.hosts import Ledger
from tests.production.wire import TASKS, Wire, in_loop, until

TRACED_SETTINGS = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from tests.live_settings import *

def line(span):
    return f"{{span.name}} {{span.context.trace_id:032x}} {{span.parent.span_id:016x}}\\n"

exporter = export.ConsoleSpanExporter(out=open({path!r}, "a"), formatter=line)
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(exporter))
"""
TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    return lambda: {span.name: span for span in exporter.get_finished_spans()}


def work():
    with trace.get_tracer("host").start_as_current_span("query"):
        return "Done."


def continues_the_client(span):
    return (span.context.trace_id, span.parent.span_id) == (int(TRACE, 16), int(PARENT, 16))


@pytest.mark.parametrize("place", ["_meta", "header"])
def test_a_call_continues_the_clients_trace(server, mcp_client, spans, place):
    server.tool(work)
    meta = {}
    (meta if place == "_meta" else mcp_client.headers)["traceparent"] = TRACEPARENT
    mcp_client.request("tools/call", name="work", _meta=meta)
    span = spans()["tools/call work"]
    assert continues_the_client(span)
    assert span.attributes["gen_ai.tool.name"] == "work"
    assert spans()["query"].parent.span_id == span.context.span_id
    assert not trace.get_current_span().get_span_context().is_valid


@pytest.mark.parametrize("traceparent", ["nonsense", 7, None, ["00"]])
def test_a_bad_traceparent_starts_a_new_trace(server, mcp_client, spans, traceparent):
    server.tool(work)
    meta = {"traceparent": traceparent, "tracestate": 7}
    assert not mcp_client.request("tools/call", name="work", _meta=meta)["isError"]
    assert spans()["tools/call work"].parent is None


def test_a_failure_is_marked_without_its_text_or_arguments(server, mcp_client, spans):
    @server.tool
    def pay(card: str):
        raise ValueError(card)

    assert mcp_client.call("pay", card="4111-1111").is_error
    span = spans()["tools/call pay"]
    assert (span.status.description, span.attributes["error.type"]) == ("ValueError", "tool_error")
    assert "4111-1111" not in span.to_json()


def test_resources_and_prompts_have_spans(server, mcp_client, spans):
    server.resource("note://work")(work)
    server.prompt(work)
    mcp_client.read("note://work")
    mcp_client.prompt("work")
    assert {"resources/read", "prompts/get work"} <= spans().keys()


@in_loop
async def test_on_a_real_server_the_trace_continues_into_async_tools_and_jobs(tmp_path):
    written = tmp_path / "spans"
    (tmp_path / "traced.py").write_text(TRACED_SETTINGS.format(path=str(written)))
    with Ledger(tmp_path, module="traced") as project:
        with Wire(project.serve("uvicorn").url, project.token()) as wire:
            for name, arguments in ("echo_later", {"text": "."}), ("settle", {"key": "."}):
                call = {"name": name, "arguments": arguments, "_meta": {"traceparent": TRACEPARENT}}
                assert (await wire.ask("tools/call", call, TASKS)).succeeded
        await until(lambda: "settle" in written.read_text(), "the job has run")
    assert set(written.read_text().splitlines()) == {
        f"tools/call {name} {TRACE} {PARENT}" for name in ("echo_later", "settle")
    }
