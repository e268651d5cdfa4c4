"""Claude Code, Codex and Gemini CLI, each set up by ``mcp config`` and driven by a script."""

import json
import subprocess
import sys

import pytest

from tests import node
from tests.agents.errand import CLIENTS, json_in
from tests.live import ROOT

pytestmark = [pytest.mark.services, pytest.mark.timeout(600)]

PACKAGES = [
    "@anthropic-ai/claude-code@2.1.358",
    "@openai/codex@0.177.4",
    "@google/gemini-cli@0.72.0",
]
TOOLS = ["describe_models", "query_records", "aggregate_records", "query_sql", "change_records"]


@pytest.mark.parametrize("client", CLIENTS)
def test_results_reach_the_model_whole(client, tmp_path):
    environment = node.environment(node.install("agents", *PACKAGES))
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-m", "tests.agents.errand"]
    done = subprocess.run(
        [*command, client, tmp_path], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert [tool for tool in TOOLS if tool not in seen["offered"]] == []
    assert client != "claude-code" or "mcp__django__describe_models" in seen["loaded"]

    page, totals, preview, change = map(json_in, seen["results"])
    assert len(page["rows"]) > 200 and page["next_cursor"] and "cursor" in page["note"]
    assert page["rows"] == [
        {"id": n, "name": f"Crème “{n}”", "shelf": "AB"[n % 2], "price": "0.10"}
        for n in range(1, len(page["rows"]) + 1)
    ]
    assert totals == {"columns": ["shelf", "total"], "rows": [["A", "100.00"], ["B", "100.00"]]}
    assert preview["updated"] == change["updated"] == {"store.item": 3}
    assert [row["after"] for row in change["rows"]] == [{"shelf": "C"}] * 3
    assert change["change"] and seen["moved"] == 3
