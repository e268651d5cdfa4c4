"""The bounds that ``mcp serve`` puts on daphne."""

import json
import socket
import subprocess
import sys

import pytest

from tests.transports.wire import Wire, eventually, http


def dial(port):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(20)
    connection.connect(("127.0.0.1", port))
    return connection


@pytest.fixture
def connection(worker):
    with dial(worker("serve").port) as connection:
        yield connection


def head(headers):
    lines = [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join(["POST /mcp/ HTTP/1.1", "Host: localhost", *lines, "", ""]).encode()


def test_a_body_declared_too_large_is_refused_before_it_is_sent(connection):
    connection.sendall(head({"Content-Length": 200_000_000}))
    assert connection.recv(1000).startswith(b"HTTP/1.1 413")


def test_a_chunked_body_is_refused_once_it_passes_the_limit(connection):
    chunk = b"10000\r\n%b\r\n" % (b" " * 0x10000)
    connection.sendall(head({"Transfer-Encoding": "chunked"}) + chunk * 4)
    assert connection.recv(1000).startswith(b"HTTP/1.1 413")


def test_a_chunked_body_within_the_limit_is_served(connect):
    wire = connect()
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}).encode()
    response = http.post(wire.url, content=iter([body[:9], body[9:]]), headers=wire.headers)
    assert response.json()["result"] == {}


def test_the_hosts_own_uploads_are_left_alone(worker):
    assert http.post(f"{worker('serve').base}/upload", content=bytes(300_000)).status_code == 404


def ask_for_logs(connection, wire, **arguments):
    meta = {"io.modelcontextprotocol/logLevel": "debug"}
    message = wire.message("tools/call", name="chatter", arguments=arguments, _meta=meta)
    body = json.dumps(message).encode()
    headers = wire.headers | wire.mirror(message) | {"Content-Length": len(body)}
    connection.sendall(head(headers | {"Connection": "close"}) + body)


def test_a_stream_that_is_not_read_is_bounded_and_delays_no_other(connection, connect, group):
    wire = connect()
    ask_for_logs(connection, wire, times=100, size=500_000, group=group)
    assert eventually(lambda: wire.endings(group)) == ["ok"]
    received = connection.makefile("rb").read()
    assert 16_000_000 < len(received) < 18_000_000  # Of the 150 MB that were logged.
    assert b'"result"' in received[-1000:]


def test_a_reader_that_stays_stalled_is_dropped(project, monkeypatch, group):
    monkeypatch.setitem(project.env, "DESK_IS_IMPATIENT", "1")
    running = project.serve("serve")
    wire = Wire(running.url, project.token())
    with dial(running.port) as connection:
        ask_for_logs(connection, wire, times=600, size=200_000, pause=0.03, group=group)
        assert eventually(lambda: wire.endings(group)) == ["cancelled"]
        with pytest.raises(ConnectionResetError):
            connection.makefile("rb").read()
    running.stop()


def test_a_port_that_is_taken_is_named(project, worker):
    port = str(worker("serve").port)
    command = [sys.executable, "-m", "django", "mcp", "serve", "--port", port]
    done = subprocess.run(command, env=project.env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and f"Cannot listen on 127.0.0.1:{port}" in done.stderr
