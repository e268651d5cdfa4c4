import io
import subprocess
import sys

import pytest
from django.contrib.auth.models import Group, User

from mcp_app.checks.project import check_settings
from mcp_app.checks.servers import check_server

WRITES_GROUPS = {"fields": ["id"], "operations": ["update"], "writable_fields": ["groups"]}


def ids(messages):
    messages = list(messages)
    assert all(message.hint for message in messages)
    return [message.id.removeprefix("mcp_app.") for message in messages]


def mirroring(kind, header):
    return {"type": "object", "properties": {"name": {"type": kind, "x-mcp-header": header}}}


def holding(inner):
    return {"type": "object", "properties": {"inner": inner}}


REGION = mirroring("string", "Region")
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def fine(name: str) -> str: ...
def unresolved(order: "Missing"): ...  # noqa: F821
def starred(*names: str): ...
def bare(ctx): ...
def opaque(stream: io.BytesIO): ...
async def yielding():
    yield


@pytest.mark.parametrize(
    ("declare", "expected"),
    [
        (lambda mcp: mcp.tool(fine, permission="auth.view_group"), []),
        (lambda mcp: mcp.tool(fine, name="shop.order"), ["W001"]),
        (lambda mcp: mcp.tool(fine, permission="auth.veiw_group"), ["W002"]),
        (lambda mcp: [mcp.tool(fine), mcp.tool(fine)], ["E004"]),
        (lambda mcp: [mcp.resource("a:{name}", name=name)(fine) for name in "xy"], ["E005"]),
        (lambda mcp: mcp.tool(fine, permission=True), ["E006"]),
        (lambda mcp: mcp.tool(fine, before=print), ["E007"]),
        (lambda mcp: mcp.tool(fine, input_schema=mirroring("string", "Region")), []),
        (lambda mcp: mcp.tool(fine, input_schema=mirroring("number", "Region")), ["E017"]),
        (lambda mcp: mcp.tool(fine, input_schema=mirroring("string", "A b")), ["E017"]),
        (lambda mcp: mcp.tool(fine, input_schema=holding(REGION)), []),
        (lambda mcp: mcp.tool(fine, input_schema=holding(mirroring("number", "R"))), ["E017"]),
        (lambda mcp: mcp.tool(fine, input_schema=holding({"items": REGION})), ["E017"]),
        (lambda mcp: mcp.tool(fine, input_schema=holding({"anyOf": [REGION]})), ["E017"]),
        (lambda mcp: mcp.tool(fine, input_schema=holding({"type": "strng"})), ["E018"]),
        (lambda mcp: mcp.tool(fine, input_schema={"$schema": DRAFT_7}), []),
        (lambda mcp: mcp.tool(fine, input_schema={"$schema": "urn:unknown"}), ["E018"]),
        (lambda mcp: mcp.model(User, **WRITES_GROUPS), ["W102"]),
        (lambda mcp: [mcp.model(User, **WRITES_GROUPS), mcp.model(Group, fields=["pk"])], []),
        (lambda mcp: mcp.tool(yielding), ["E010"]),
        (lambda mcp: mcp.tool(unresolved), ["E011"]),
        (lambda mcp: mcp.tool(starred), ["E012"]),
        (lambda mcp: mcp.prompt(bare), ["E013"]),
        (lambda mcp: mcp.tool(opaque), ["E014"]),
        (lambda mcp: mcp.resource("no-scheme/{name}")(fine), ["E015"]),
        (lambda mcp: mcp.resource("a://{other}")(fine), ["E016"]),
    ],
)
def test_wrong_declarations_are_reported_with_their_mend(server, declare, expected):
    declare(server)
    assert ids(check_server(server)) == expected


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"RATE_LIMIT": "10 per Hour", "PUBLIC_URL": "https://example.com"}, []),
        ({"rate_limit": None}, ["E001"]),
        ({"RATE_LIMIT": "often"}, ["E002"]),
        ({"ALLOW_ANONYMOUS": "False"}, ["E002"]),
        ({"ALLOWED_ORIGINS": "https://example.com"}, ["E002"]),
        ({"MAX_ROWS": 0}, ["E002"]),
        ({"PUBLIC_URL": "example.com"}, ["E002"]),
    ],
)
def test_wrong_settings_are_reported_with_their_mend(configure, keys, expected):
    configure(**keys)
    assert ids(check_settings()) == expected


def test_checking_a_project_imports_nothing_heavy():
    script = """
import sys, django
from django.core.management import call_command
django.setup()
call_command("check")
heavy = "annotated_types celery cryptography jsonschema mcp_types pydantic selectolax".split()
heavy += ["sqlglot", "twisted", "xlsxwriter"]
print([name for name in heavy if name in sys.modules])
"""
    environment = {
        "DJANGO_SETTINGS_MODULE": "tests.live_settings",
        "LIVE_APPS": '["tests.transports.desk"]',
        "LIVE_SETTINGS": "{}",
        "LIVE_DATABASE_URL": "sqlite://:memory:",
    }
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["System check identified no issues (0 silenced).", "[]"]
