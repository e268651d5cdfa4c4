"""One client's errand on a real server. Run it in a network namespace that has only loopback.

Prints, as JSON, what reached the model and what became of the database.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

from tests.agents.models import Claude, Codex, Gemini
from tests.live import Project

SEED = """
from tests.agents.store.models import Item
Item.objects.bulk_create(
    Item(id=n, name=f"Crème “{n}”", shelf="AB"[n % 2], price="0.10") for n in range(1, 2001)
)
"""
MOVED = """
from tests.agents.store.models import Item
print(Item.objects.filter(shelf="C").count())
"""
CHANGES = [
    {"op": "update", "model": "store.item", "filter": {"id__lte": 3}, "values": {"shelf": "C"}}
]
CALLS = [
    ("query_records", {"model": "store.item", "order_by": ["id"], "limit": 1000}),
    (
        "query_sql",
        {"sql": "SELECT shelf, SUM(price) AS total FROM store_item GROUP BY 1 ORDER BY 1"},
    ),
    ("change_records", {"changes": CHANGES, "preview": True}),
]


def json_in(text):
    """Clients put words of their own around a result."""
    return json.JSONDecoder().raw_decode(text, text.index("{"))[0]


def script(results):
    if len(results) < len(CALLS):
        return CALLS[len(results)]
    if len(results) == len(CALLS):
        return "change_records", {"changes": CHANGES, "confirm": json_in(results[-1])["confirm"]}
    return None


def claude_code(set_up, home, run):
    model = Claude(script)
    # The hook stands in for the user, who is asked to confirm the write.
    yes = {
        "hookSpecificOutput": {"hookEventName": "Elicitation", "action": "accept", "content": {}}
    }
    hook = {"type": "command", "command": f"echo '{json.dumps(yes)}'"}
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text(
        json.dumps({"hooks": {"Elicitation": [{"hooks": [hook]}]}})
    )
    run(set_up)
    run(
        "claude -p Go --allowedTools mcp__django",
        ANTHROPIC_BASE_URL=model.url,
        ANTHROPIC_API_KEY="none",
    )
    return model


def codex(set_up, home, run):
    model = Codex(script)
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(f"""
model_provider = "scripted"
approval_policy = "never"
check_for_update_on_startup = false
analytics.enabled = false
model_providers.scripted = {{name = "scripted", base_url = "{model.url}", wire_api = "responses"}}
{set_up}
required = true
default_tools_approval_mode = "approve"
""")
    # With nobody at the terminal, it says yes to a question only in this mode.
    run("codex exec --skip-git-repo-check --sandbox danger-full-access Go")
    return model


def gemini_cli(set_up, home, run):
    model = Gemini(script)
    (home / ".gemini").mkdir()
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
    }
    (home / ".gemini/settings.json").write_text(json.dumps(settings))
    run(set_up)
    run(
        "gemini -p Go --yolo --model gemini-2.5-pro",
        GOOGLE_GEMINI_BASE_URL=model.url,
        GEMINI_API_KEY="none",
    )
    return model


CLIENTS = {"claude-code": claude_code, "codex": codex, "gemini-cli": gemini_cli}


def raise_loopback():
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def main(client, folder):
    raise_loopback()
    (home := folder / "home").mkdir()
    quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}

    def run(command, **variables):
        env = {"PATH": os.environ["PATH"], "HOME": str(home), **quiet, **variables}
        options = {"stdin": subprocess.DEVNULL, "stdout": sys.stderr, "timeout": 100}
        subprocess.run(command, shell=True, cwd=home, env=env, check=True, **options)

    with Project(folder, apps=["tests.agents.store"]) as project:
        project.shell(SEED)
        url = project.serve("serve").url
        set_up = project.manage("mcp", "config", client, "--url", url, "--token", project.token())
        model = CLIENTS[client](set_up, home, run)
        moved = int(project.shell(MOVED))
    seen = {"offered": model.offered, "loaded": model.loaded, "results": model.results}
    print(json.dumps(seen | {"moved": moved}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
