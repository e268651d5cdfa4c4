"""The official conformance suite, against fixtures that use only the public API."""

import argparse
import json
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager, suppress

from tests import node
from tests.live import SERVERS, Project

SUITE = "@modelcontextprotocol/conformance@0.2.0-alpha.12"
REVISIONS = ("2025-11-25", "2026-07-28")
# These are in no revision's requirements.
SKILLS = [f"sep-2640-skills-{name}" for name in ("enumeration", "manifest", "directory")]
SCENARIOS = 82 + len(SKILLS)
# The suite skips this one, whatever the server.
SKIPPED = {"tasks-status-notifications"}
# It sends an answer with no requestState, so nothing says which question was answered.
UNSAFE_TO_PASS = {"sep-2322-ignore-unexpected-params"}


@contextmanager
def fixtures(server, port=None):
    # The suite sends no token.
    settings = {"MCP": {"NAME": "Conformance", "ALLOW_ANONYMOUS": True, "RATE_LIMIT": None}}
    with (
        tempfile.TemporaryDirectory() as folder,
        Project(folder, apps=["tests.conformance.fixtures"], settings=settings) as project,
    ):
        yield project.serve(server, port)


def serve(server, port):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), fixtures(server, port) as running:
        print(f"Serving the conformance fixtures at {running.url}", flush=True)
        running.process.wait()
        sys.exit(running.log.read_text())


def run(server):
    environment = node.environment(node.install("conformance", SUITE))
    outcomes = Counter()
    with fixtures(server) as running:
        for revision in (*REVISIONS, *SKILLS):
            output = running.log.parent / revision
            option = "--scenario" if revision in SKILLS else "--requirements"
            command = ["conformance", "server", "--url", running.url, option, revision]
            # Its exit status overlooks some scenarios, so the checks are read instead.
            done = subprocess.run(
                [*command, "-o", output], env=environment, capture_output=True, text=True
            )
            reports = sorted(output.glob("*/checks.json"))
            if not reports:
                sys.exit(done.stdout + done.stderr)
            outcomes.update(judge(revision, report) for report in reports)
        log = running.log.read_text()
    print(f"{outcomes['passed']} of {SCENARIOS} scenarios passed.")
    if outcomes["failed"] or outcomes["passed"] != SCENARIOS:
        sys.exit(log[-4000:] or 1)


def judge(revision, report):
    scenario = re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*", "", report.parent.name)
    if scenario in SKIPPED:
        return "skipped"
    checks = json.loads(report.read_text())
    faults = [check for check in checks if check["status"] in ("FAILURE", "WARNING")]
    for check in faults:
        reason = check.get("errorMessage") or check["description"]
        print(f"{revision} {scenario}: {check['status']} {check['id']}: {reason}")
    tolerated = all(c["status"] == "WARNING" and c["id"] in UNSAFE_TO_PASS for c in faults)
    if tolerated and any(c["status"] in ("SUCCESS", "WARNING") for c in checks):
        return "passed"
    print(f"{revision} {scenario}: failed")
    return "failed"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.conformance", description=__doc__)
    parser.add_argument("action", choices=["run", "serve"])
    parser.add_argument("port", type=int, nargs="?", default=8000)
    parser.add_argument("--server", choices=SERVERS, default="serve")
    options = parser.parse_args()
    if options.action == "run":
        run(options.server)
    else:
        serve(options.server, options.port)
