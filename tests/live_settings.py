"""Settings for a project on a real server. live.py says through the environment what it holds."""

import json
import os

import environ

from tests.settings import *  # noqa: F403
from tests.settings import INSTALLED_APPS

INSTALLED_APPS = [app for app in INSTALLED_APPS if not app.startswith(("tests.", "oauth2_"))]
INSTALLED_APPS += json.loads(os.environ["LIVE_APPS"])
DATABASES = {"default": environ.Env().db("LIVE_DATABASE_URL")}
globals().update(json.loads(os.environ["LIVE_SETTINGS"]))
