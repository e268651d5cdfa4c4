"""Each client lists, calls, reads, gets a prompt and, if it can, answers a question."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests import node
from tests.environments import environment
from tests.transports.wire import SESSIONS, STATELESS, text_of

CLIENTS = Path(__file__).parent / "clients"
MODES = [("auto", STATELESS), ("legacy", SESSIONS)]

pytestmark = pytest.mark.services


def run(*command, env=None):
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def check(seen, revision):
    assert "add" in seen.pop("tools")
    answer = seen.pop("answer")
    assert answer == "accept" if revision >= "2025-06-18" else "cannot do that" in answer
    expected = {"sum": "3", "blocks": 5, "note": "Note a.", "prompt": "Greet a."}
    assert seen == {"revision": revision, **expected}


@pytest.mark.parametrize(("mode", "revision"), MODES)
@pytest.mark.parametrize("kind", ["serve", "gunicorn", "stdio"])
def test_python_2(project, worker, kind, mode, revision):
    url = kind if kind == "stdio" else worker(kind).url
    script = CLIENTS / "python_2.py"
    check(run(sys.executable, script, url, project.token(), mode, env=project.env), revision)


@pytest.mark.parametrize(
    ("name", "requirements", "path", "revision"),
    [
        ("mcp-1.6", ["mcp==1.6.0", "pydantic<2.12"], "/sse", "2024-11-05"),
        ("mcp-1.9", ["mcp==1.9.4", "pydantic<2.12"], "", "2025-03-26"),
        ("mcp-1.12", ["mcp==1.12.4", "pydantic<2.12"], "/", "2025-06-18"),
        ("mcp-1.30", ["mcp==1.30.*"], "", SESSIONS),
        ("mcp-1.30", ["mcp==1.30.*"], "/sse", SESSIONS),
    ],
)
def test_python_1(project, worker, name, requirements, path, revision):
    python, url = environment(name, *requirements), worker("daphne").url + path
    check(run(python, CLIENTS / "python_1.py", url, project.token()), revision)


def test_fastmcp(project, worker):
    python = environment("fastmcp", "fastmcp[tasks]>=4,<5")
    env = project.env | {"FASTMCP_CHECK_FOR_UPDATES": "off"}
    check(
        run(python, CLIENTS / "fast.py", worker("serve").url, project.token(), env=env), STATELESS
    )


@pytest.fixture(scope="module")
def npm(tmp_path_factory):
    folder = node.install(
        "clients", "@modelcontextprotocol/client@2.6", "@modelcontextprotocol/inspector@2.19"
    )
    home = tmp_path_factory.mktemp("home")  # Inspector keeps files there.
    return node.environment(folder) | {"NODE_PATH": folder / "node_modules", "HOME": home}


@pytest.mark.parametrize(("mode", "revision"), MODES)
def test_typescript(project, worker, npm, mode, revision):
    script = CLIENTS / "typescript.cjs"
    check(run("node", script, worker("serve").url, project.token(), mode, env=npm), revision)


@pytest.mark.parametrize("era", ["modern", "legacy"])
def test_inspector(project, worker, npm, era):
    def inspect(words):
        command = ["mcp-inspector", "--cli", worker("serve").url, "--protocol-era", era]
        header = f"Authorization: Bearer {project.token()}"
        return run(*command, "--header", header, "--method", *words.split(), env=npm)

    assert "add" in [tool["name"] for tool in inspect("tools/list --strict")["tools"]]
    assert text_of(inspect("tools/call --tool-name add --tool-arg a=1 b=2")) == "3"
    assert inspect("resources/read --uri notes://a")["contents"][0]["text"] == "Note a."
    prompt = inspect("prompts/get --prompt-name greet --prompt-args name=a")
    assert prompt["messages"][0]["content"]["text"] == "Greet a."
