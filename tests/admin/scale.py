"""Time the admin with 1,000 tools, 200 models and a million audit entries, on SQLite.

python -m tests.admin.scale
"""

import os
import random
import tempfile
import time
from datetime import timedelta
from functools import partial

import django
from django.conf import settings
from django.utils import timezone

from tests import settings as test_settings

COMPONENTS, MODELS = 1000, 200
ENTRIES = int(os.environ.get("ENTRIES", 1_000_000))
BULK = {"index": 0, "select_across": 1, "_selected_action": "all"}
PAGES = [
    *["switch/", "switch/?q=number+77&state=on", "switch/default:tool:tool_7/change/"],
    *["switch/?q=text_7", "switch/default:model:auth.model7/change/"],
    *["auditentry/?outcome=error,crashed&period=hour", "auditentry/?record=auth.user+1"],
    *["viewas/?user=root", "token/add/"],
    *["auditentry/", f"auditentry/?before={ENTRIES // 10}", "auditentry/?outcome__exact=crashed"],
    *["auditentry/?username=nobody", "auditentry/?component=tool:tool_7&outcome__exact=error"],
    *["auditentry/?q=nowhere", "auditentry/?credential=token:0+gone", "auditentry/?wrote__exact=1"],
    *[f"overview/?period={period}" for period in ("hour", "day", "week", "month")],
]


def fill(days):
    from django.db import transaction

    from mcp_app.models import AuditEntry

    now, step = timezone.now(), timedelta(days=days) / ENTRIES
    chance = random.Random(1)
    with transaction.atomic():
        for start in range(0, ENTRIES, 10_000):
            rows = []
            for number in range(start, start + 10_000):
                user, tool = chance.randrange(50), int(chance.paretovariate(0.7)) % COMPONENTS
                entry = AuditEntry(
                    created_at=now - (ENTRIES - number) * step,
                    server="default",
                    username=f"user{user}",
                    credential=f"token:{user + 1} Laptop",
                    component=f"tool:tool_{tool}",
                    arguments=f'{{"model":"shop.order","limit":{number}}}',
                    outcome=chance.choices(["ok", "error", "refused"], [95, 4, 1])[0],
                    wrote=False,
                    duration=chance.random() * 20,
                )
                rows.append(entry)
            AuditEntry.objects.bulk_create(rows)


def declare_models():
    from django.db import connection, models

    from mcp_app import mcp

    with connection.schema_editor() as editor:
        for number in range(MODELS):
            fields = {f"text_{n}": models.TextField() for n in range(20)}
            meta = type("Meta", (), {"app_label": "auth"})
            body = {"__module__": __name__, "Meta": meta, **fields}
            editor.create_model(model := type(f"Model{number}", (models.Model,), body))
            mcp.model(model, fields=list(fields))


def report(label, request, runs=3):
    times = []
    for _ in range(runs):
        started = time.process_time()
        assert request().status_code in (200, 302)
        times.append(time.process_time() - started)
    print(f"{min(times) * 1000:7.0f} ms of CPU  {label}", flush=True)


def main():
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from django.test import Client

    from mcp_app import mcp

    call_command("migrate", verbosity=0)
    for number in range(COMPONENTS):
        mcp.tool(name=f"tool_{number}", description=f"Tool number {number}.")(lambda: None)
    declare_models()
    client = Client(headers={"host": "localhost"})
    client.force_login(User.objects.create_superuser("root"))
    fill(days=30)
    for action in ("switch_off", "switch_on"):
        data = BULK | {"action": action}
        report(action, lambda data=data: client.post("/admin/mcp_app/switch/", data), runs=1)
    toggle = partial(client.post, "/admin/mcp_app/switch/default:model:auth.model7/switch/")
    report("one switch", lambda: toggle({"enabled": 0}, headers={"X-Requested-With": "fetch"}))
    for page in PAGES:
        report(page, lambda page=page: client.get(f"/admin/mcp_app/{page}"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        options = {name: value for name, value in vars(test_settings).items() if name.isupper()}
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{folder}/db.sqlite3"}
        apps = [app for app in options["INSTALLED_APPS"] if not app.startswith("tests.")]
        settings.configure(**options | {"DATABASES": {"default": database}, "INSTALLED_APPS": apps})
        django.setup()
        main()
