"""The same input, by a browser and by a tool, leaves the same rows, files, mail and tasks.

With DIFFERENTIAL=all, every view of every project is compared, which takes some minutes.
"""

import os
import re
import subprocess
import sys

import django
import pytest

from tests.environments import ROOT, environment

services = pytest.mark.services
# What each needs installed, and a part of the names of the views that are always compared.
PROJECTS = {
    "admin": ([], "library_book_"),
    "helpdesk": (["django-helpdesk==2.6.1"], "helpdesk:edit"),
    "oscar": (
        ["django-oscar[sorl-thumbnail]==4.2.1", "django-oscar-api==3.3.0"],
        "catalogue-product",
    ),
    "wiki": (["wiki==0.13.0"], "wiki:settings"),
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[services] * (name != "admin")) for name in PROJECTS]
)
def test_tool_and_browser_agree(name):
    packages, part = PROJECTS[name]
    folders = [ROOT]
    if packages:
        python = environment(name, *packages, f"django=={django.__version__}")
        folders += python.parent.parent.glob("lib/*/site-packages")
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    command = [sys.executable, "-m", "tests.views.differential", name]
    command += [] if env.get("DIFFERENTIAL") == "all" else [part]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    report = done.stdout or done.stderr
    assert re.search(r" 0 different\. \d+ inputs: [1-9]\d* had effects, [1-9]", report), report
