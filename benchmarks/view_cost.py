"""What a view costs the server as a tool, against the same view fetched by its URL.

The browser has a session; the tool's caller has a token, is rate-limited and is audited.
"""

import statistics
import tempfile
from typing import NamedTuple

import httpx

from benchmarks.report import table
from benchmarks.servers import OURS, OURS_ON_WSGI, OURS_WRAPPING_WSGI, Server, on_the_other_core
from benchmarks.wire import Connection, WrongAnswer

TARGET = 1.2
SERVERS = {"uvicorn": OURS, "WSGI": OURS_WRAPPING_WSGI, "WSGI by urls.py": OURS_ON_WSGI}
ROUNDS, REQUESTS = 3, 30


class Case(NamedTuple):
    title: str
    path: str
    tool: str
    arguments: dict
    marker: str  # In every right answer.
    form: dict | None = None


CASES = [
    Case("JSON, no user, no query", "/ping/", "ping", {}, "pong"),
    Case("JSON, one row", "/orders/7/", "order", {"pk": 7}, "placed_at"),
    Case("Form POST", "/orders/7/edit/", "edit", {"pk": 7, "quantity": 2}, "/7/", {"quantity": 2}),
    Case("Page of 25 rows", "/orders.txt", "orders_unconverted", {}, "/orders/25/"),
    Case("The same, as Markdown", "/orders/", "orders", {}, "/orders/25/"),
]


def cost(server, send, marker):
    """Return the server's microseconds of CPU a request."""
    before = server.cpu_seconds()
    count = 0
    # The clock ticks in hundredths of a second.
    while count < REQUESTS or server.cpu_seconds() - before < 0.3:
        response = send()
        answer = response.headers.get("Location", response.text)
        if marker not in answer or '"isError":true' in answer:
            raise WrongAnswer(f"HTTP {response.status_code}: {answer:.500}")
        count += 1
    return (server.cpu_seconds() - before) / count * 1e6


def compare(server, browser, connection, case):
    headers, body = connection.encode(
        "tools/call", {"name": case.tool, "arguments": case.arguments}
    )
    ways = [
        lambda: browser.request("POST" if case.form else "GET", case.path, data=case.form),
        lambda: connection.send_message(headers, body),
    ]
    for send in ways * 10:  # Warms both up.
        send()
    # Taking turns spreads a slow spell of the machine over both.
    rounds = [[cost(server, send, case.marker) for send in ways] for _ in range(ROUNDS)]
    by_url, as_tool = map(statistics.median, zip(*rounds, strict=True))
    verdict = f"{TARGET}x{'' if as_tool / by_url <= TARGET else ', missed'}"
    figures = [f"{by_url:,.0f}", f"{as_tool:,.0f}", f"{as_tool / by_url:.2f}x"]
    return [*figures, verdict]


def measure(name, variables, token):
    server = Server(SERVERS[name], variables)
    try:
        server.wait_until_ready()
        browser = httpx.Client(base_url=server.url.removesuffix("/mcp"), trust_env=False)
        with browser, Connection(server.url, token=token) as connection:
            browser.headers["X-CSRFToken"] = browser.get("/sign-in/").text
            return [[f"{c.title}, {name}", *compare(server, browser, connection, c)] for c in CASES]
    finally:
        server.stop()


def main():
    with tempfile.TemporaryDirectory() as folder, on_the_other_core():
        variables = {
            "BENCH_AUTH": "True",
            "BENCH_DATABASE_URL": f"sqlite:///{folder}/db.sqlite3",
            "BENCH_URLS": "benchmarks.host.pages",
        }
        token = OURS.output("benchmarks.host.prepare", variables=variables)
        rows = [row for name in SERVERS for row in measure(name, variables, token)]
    print(table(["Server CPU a request (µs)", "By URL", "As a tool", "Ratio", "Target"], rows))


if __name__ == "__main__":
    main()
