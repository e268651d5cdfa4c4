"""Popular packages: every answer is the project's own, or a refusal; and the manual says which."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack

import django
import pytest

from tests.environments import ROOT, environment
from tests.services import Postgres

pytestmark = [pytest.mark.services, pytest.mark.timeout(600)]

REQUIREMENTS = [
    *(
        f"django-{name}"
        for name in (
            *("cachalot", "countries", "cte", "encrypted-model-fields", "enum"),
            *("fernet-encrypted-fields", "fsm-2", "guardian", "hashid-field", "model-utils"),
            *("modeltranslation", "money", "mptt", "multiselectfield", "multitenant", "parler"),
            *("phonenumber-field[phonenumberslite]", "picklefield", "polymorphic"),
            *("pydantic-field", "queryable-properties", "safedelete", "scopes", "simple-history"),
            *("sqids", "taggit", "timezone-field", "tree-queries", "treebeard"),
        )
    ),
    "rules",
    "wagtail",
]


def compare(database, wanted=""):
    python = environment("compat", *REQUIREMENTS, f"django=={django.__version__}")
    (packages,) = python.parent.parent.glob("lib/*/site-packages")
    with ExitStack() as stack:
        url = stack.enter_context(Postgres()).url if database == "postgres" else "sqlite://:memory:"
        variables = {
            "DJANGO_SETTINGS_MODULE": "tests.compat.settings",
            "PYTHONPATH": os.pathsep.join([str(ROOT), str(packages)]),
            "TEST_DATABASE_URL": url,
        }
        command = [sys.executable, "-m", "tests.compat.compare", wanted]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def table_in_manual():
    text = (ROOT / "docs/packages.md").read_text()
    heading, _, *rows = (line.strip("| ").split(" | ") for line in re.findall(r"^\|.*", text, re.M))
    questions = [name.lower() for name in heading[1:-1]]
    return {name: dict(zip(questions, cells, strict=False)) for name, *cells in rows}


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_no_answer_is_wrong_and_the_manual_says_what_is_refused(database):
    verdicts, manual = compare(database), table_in_manual()

    assert [v for each in verdicts.values() for v in each.values() if v.startswith("WRONG")] == []
    assert database == "sqlite" or verdicts.keys() == manual.keys()
    for package, each in verdicts.items():
        words = {question: verdict.partition(":")[0] for question, verdict in each.items()}
        assert words == {q: word.replace("no", "refused") for q, word in manual[package].items()}
