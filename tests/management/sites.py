"""Projects as ``startproject`` makes them, in a folder of their own."""

import json
import os
import subprocess
import sys

from tests.live import ROOT


class Site:
    def __init__(self, folder, settings, *, urls="", files=None, packages=None):
        self.folder = folder
        self.env = os.environ | {
            "DJANGO_SETTINGS_MODULE": "config.settings",
            "PYTHONPATH": os.pathsep.join(map(str, filter(None, [ROOT, packages]))),
        }
        start = [sys.executable, "-m", "django", "startproject", "config", folder]
        subprocess.run(start, env=self.env | {"DJANGO_SETTINGS_MODULE": ""}, check=True)
        self.append("config/settings.py", f'INSTALLED_APPS += ["mcp_app"]\n{settings}')
        self.append("config/urls.py", f"from django.urls import include\n{urls}")
        for name, text in (files or {}).items():
            self.append(name, text)

    def append(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as file:
            file.write(f"\n{text}\n")

    def run(self, *arguments):
        command = [sys.executable, "manage.py", *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=300
        )

    def manage(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def evaluate(self, code):
        """Return the JSON that the code prints."""
        return json.loads(self.manage("shell", "--no-imports", "-c", code))
