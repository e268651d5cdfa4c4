"""Each case uses one interface at the size given, and checks the answer."""

import json
import re

from benchmarks.wire import expect

CASES = {}


def case(title, usual_size):
    def register(function):
        CASES[title] = (usual_size, function)
        return function

    return register


def keys(size):
    return list(range(1, size + 1))


@case("Aggregate: rows", 2000)
def aggregate(site, size):
    metrics = {"amount": "sum(quantity * price)", "lines": "count()"}
    data = site.data("aggregate_records", model="wide.line", group_by=["quantity"], metrics=metrics)
    expect(sum(row["lines"] for row in data["rows"]), size)


@case("Nested read: rows with 5 lines", 50)
def nested_read(site, size):
    fields = ["id", "lines__quantity", "lines__price"]
    rows = site.data("query_records", model="wide.invoice", fields=fields, limit=size)["rows"]
    expect([len(row["lines"]) for row in rows], [5] * size)


@case("Create: related keys", 20)
def create(site, size):
    values = {"note": "made", "tags": keys(size)}
    expect(
        site.data("create_record", model="wide.invoice", values=values)["record"]["note"], "made"
    )


@case("Update: bytes", 10_000)
def update(site, size):
    data = site.data("update_record", model="wide.invoice", pk=2, values={"note": "x" * size})
    expect(len(data["record"]["note"]), size)


def json_view(tool, key="rows"):
    return lambda site, size: expect(len(site.data(tool, size=size)[key]), size)


def text_view(tool):
    return lambda site, size: expect(len(re.findall(r"Line \d", site.text(tool, size=size))), size)


case("Function view: rows", 100)(json_view("function"))
case("Async view: rows", 100)(json_view("coroutine"))
case("DRF view: rows", 100)(json_view("rest", "result"))
case("Ninja operation: rows", 100)(json_view("api_operation"))
case("Streamed CSV view: rows", 500)(text_view("download"))
case("List view as Markdown: rows", 50)(text_view("table"))


@case("Detail view as Markdown: sections", 50)
def detail_view(site, size):
    expect(site.text("detail", pk=1).count("## Tag"), size)


@case("Update view: chosen keys", 20)
def update_view(site, size):
    expect("/saved/" in site.text("update", pk=3, tags=keys(size)), True)


@case("Admin action: rows", 50)
def admin_action(site, size):
    expect(f"Checked {size}." in site.text("wide_invoice_check_off", pks=keys(size)), True)


@case("Prompt: messages", 20)
def prompt(site, size):
    result = site.result("prompts/get", name="dialogue", arguments={"size": str(size)})
    expect(len(result["messages"]), size)


@case("Completion: rows in the table", 2000)
def completion(site, size):
    reference = {"type": "ref/prompt", "name": "explain"}
    argument = {"name": "line", "value": str(size)}
    result = site.result("completion/complete", ref=reference, argument=argument)
    expect(result["completion"]["values"], [str(size)])


@case("Questions in one round", 3)
def questions(site, size):
    call = {"name": "confirm", "arguments": {"size": size}}
    asked = site.result("tools/call", **call)
    answers = {key: {"action": "accept"} for key in asked["inputRequests"]}
    done = site.result(
        "tools/call", **call, inputResponses=answers, requestState=asked["requestState"]
    )
    expect(done["structuredContent"], {"result": size})


@case("Job: progress reports", 1000)
def job_progress(site, size):
    expect(site.data("count_later", to=size), {"result": size})


@case("Job: bytes in and out", 100_000)
def job_bytes(site, size):
    expect(len(site.text("echo_later", text="x" * size)), size)


@case("Tool: numbers in a list", 10_000)
def long_list(site, size):
    expect(site.data("total", numbers=[1] * size), {"result": size})


@case("HTTP: bytes in and out", 100_000)
def http(site, size):
    expect(len(site.text("echo", text="x" * size)), size)


def echo_through(pipe, size):
    call = {"name": "echo", "arguments": {"text": "x" * size}}
    reply = json.loads(pipe({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}))
    expect(len(reply["result"]["content"][0]["text"]), size)


@case("stdio: bytes in and out", 100_000)
def stdio(site, size):
    echo_through(site.stdio, size)


@case("Old SSE: bytes in and out", 100_000)
def old_sse(site, size):
    echo_through(site.old_sse, size)


@case("Admin page: components", 50)
def components_page(site, size):
    expect(f"search_{size - 1:04}" in site.page("/admin/mcp_app/switch/?all="), True)


@case("Admin page: tokens", 10)
def tokens_page(site, size):
    expect("root" in site.page("/admin/mcp_app/token/"), True)
