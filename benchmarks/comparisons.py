"""What is compared with whom, and the right answers."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal

from benchmarks.host import sample
from benchmarks.servers import (
    BARE,
    FASTMCP,
    MCPZ,
    OURS,
    OURS_ON_DAPHNE,
    OURS_ON_WSGI,
    OURS_WRAPPING_WSGI,
    SDK,
)
from benchmarks.wire import LEGACY, MODERN, expect


@dataclass(frozen=True)
class Work:
    method: str
    params: dict
    check: Callable  # Takes the result and the notifications before it.
    marker: str  # Text that every right reply holds.


@dataclass(frozen=True, kw_only=True)
class Comparison:
    key: str
    title: str
    work: Work
    our_work: Work | None = None  # Where we need no hand-written tool.
    ours: object = OURS
    peers: tuple = (MCPZ, SDK, FASTMCP)
    revision: str = MODERN
    database: str = "sqlite"
    variables: dict = field(default_factory=dict)

    @property
    def is_deployed(self):
        return "BENCH_DEPLOYED" in self.variables


def structured(result):
    """A tool's data, which must be there both as structure and as text."""
    expect(json.loads(result["content"][0]["text"]), result["structuredContent"])
    return result["structuredContent"]


def addition(name):
    def check(result, notifications):
        expect(structured(result), {"sum": 5})

    return Work("tools/call", {"name": name, "arguments": {"a": 2, "b": 3}}, check, '"sum":5')


def listing(size):
    def check(result, notifications):
        tools = {tool["name"]: tool for tool in result["tools"]}
        expect(len(tools) >= size, True)
        last = tools[f"search_{size - 1:04}"]
        expect(list(last["inputSchema"]["properties"]), ["query", "limit", "exact"])

    return Work("tools/list", {}, check, f"search_{size - 1:04}")


def counting(to):
    def check(result, notifications):
        expect(structured(result), {"sum": to})
        expect([sent["params"]["progress"] for sent in notifications], list(range(1, to + 1)))

    params = {"name": "count", "arguments": {"to": to}, "_meta": {"progressToken": "steps"}}
    return Work("tools/call", params, check, f'"sum":{to}')


def parse_row(row):
    placed_at = datetime.fromisoformat(row["placed_at"])
    return {**row, "total": Decimal(row["total"]), "placed_at": placed_at}


def fetching(numbers, name, **arguments):
    def check(result, notifications):
        rows = structured(result)["rows"]
        expect(list(map(parse_row, rows)), list(map(sample.order, numbers)))

    marker = sample.order(numbers[-1])["reference"]
    return Work("tools/call", {"name": name, "arguments": arguments}, check, marker)


def querying(numbers, **arguments):
    return fetching(numbers, "query_records", model="host.order", **arguments)


def reading(number):
    def check(result, notifications):
        expect(parse_row(json.loads(result["contents"][0]["text"])), sample.order(number))

    params = {"uri": f"django://host/order/{number}"}
    return Work("resources/read", params, check, sample.order(number)["reference"])


def calls():
    for year, revision in (("2026", MODERN), ("2025", LEGACY)):
        yield Comparison(
            key=f"trivial-def-{year}",
            title=f"Trivial call, def, {year}",
            work=addition("add"),
            revision=revision,
        )
        yield Comparison(
            key=f"trivial-async-{year}",
            title=f"Trivial call, async def, {year}",
            work=addition("add_async"),
            revision=revision,
            peers=(SDK, FASTMCP),
        )


def rows(database, label):
    one = fetching([7], "get_order", pk=7)
    cases = [
        ("1", "1 row, query_records", one, querying([7], filter={"id": 7})),
        ("1-resource", "1 row, as a resource", one, reading(7)),
    ]
    for size in (100, 1000):
        numbers = range(1, size + 1)
        theirs = fetching(numbers, "list_orders", limit=size)
        cases.append((size, f"{size:,} rows", theirs, querying(numbers, limit=size)))
    for key, title, theirs, ours in cases:
        yield Comparison(
            key=f"rows-{key}-{database}",
            title=f"{title}, {label}",
            work=theirs,
            our_work=ours,
            database=database,
            variables={"BENCH_PUBLIC_ROWS": "true"},
        )


def deployed(database, label):
    """Of the peers, only django-mcpz runs a project's middleware and checks its permissions."""
    page = range(1, 101)
    for key, title, theirs, ours in (
        ("call", "trivial call", addition("add"), None),
        ("list", "tools/list, 50 tools", listing(50), None),
        ("1", "1 row", fetching([7], "get_order", pk=7), querying([7], filter={"id": 7})),
        ("100", "100 rows", fetching(page, "list_orders", limit=100), querying(page, limit=100)),
    ):
        yield Comparison(
            key=f"deployed-{key}-{database}",
            title=f"Deployed: {title}, {label}",
            work=theirs,
            our_work=ours,
            peers=(MCPZ,),
            database=database,
            variables={"BENCH_DEPLOYED": "true"},
        )


def on_other_servers():
    for prefix, server, ours, peer in (
        ("daphne", "daphne", OURS_ON_DAPHNE, BARE),
        ("wsgi", "WSGI by with_mcp", OURS_WRAPPING_WSGI, MCPZ),
        ("urls", "WSGI by urls.py", OURS_ON_WSGI, MCPZ),
    ):
        for key, title, work in (
            ("call", "Trivial call", addition("add")),
            ("tools", "tools/list, 50 tools", listing(50)),
        ):
            yield Comparison(
                key=f"{prefix}-{key}",
                title=f"{title}, on {server}",
                work=work,
                ours=ours,
                peers=(peer,),
            )


# Neighbours that have the same set-up share their servers.
COMPARISONS = [
    *deployed("sqlite", "SQLite"),
    *deployed("postgres", "PostgreSQL"),
    *calls(),
    Comparison(key="list-50", title="tools/list, 50 tools", work=listing(50)),
    *rows("sqlite", "SQLite"),
    *rows("postgres", "PostgreSQL"),
    Comparison(
        key="list-1000",
        title="tools/list, 1,000 tools",
        # Handing each of these replies to Lua would cost wrk more than it costs the server.
        work=replace(listing(1000), marker=""),
        variables={"BENCH_TOOLS": "1000"},
    ),
    Comparison(
        key="progress",
        title="Call with 100 progress events",
        work=counting(100),
        peers=(SDK, FASTMCP),
        variables={"BENCH_STREAMS": "true"},
    ),
    *on_other_servers(),
]
