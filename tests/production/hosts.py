"""The ledger as a project, and what the system says of a process that serves it."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.live import Project

APPS = ["tests.production.ledger"]
MAKE_USERS = """
import json
from django.contrib.auth.models import Group, Permission, User
from mcp_app.models import Token

users = User.objects.bulk_create(User(username=f"user-{{n}}") for n in range({count}))
group = Group.objects.create(name="Clerks")
group.permissions.set(Permission.objects.filter(content_type__app_label="ledger"))
group.user_set.set(users)
tokens = [Token(user=user) for user in users]
print(json.dumps([token.make_secret() for token in tokens]))
Token.objects.bulk_create(tokens)
"""


class Ledger(Project):
    def __init__(self, folder, **options):
        super().__init__(folder, apps=APPS, **options)

    def make_users(self, count):
        """Add "user-0" and so on, in a group that may see entries. Return their tokens."""
        return json.loads(self.shell(MAKE_USERS.format(count=count)))

    def sql(self, statement, *values):
        """Run a statement as another program would: unseen by Django's signals."""
        url = self.env["LIVE_DATABASE_URL"]
        if url.startswith("sqlite"):
            connection = sqlite3.connect(self.database, isolation_level=None, timeout=30)
            statement = statement.replace("%s", "?")
        else:
            import psycopg

            connection = psycopg.connect(url, autocommit=True)
        with closing(connection):
            cursor = connection.execute(statement, values)
            return cursor.fetchall() if cursor.description else []

    def flip_switch(self):
        flip = "UPDATE mcp_app_switch SET enabled = NOT enabled WHERE key = 'tool:spare'"
        assert self.sql(f"{flip} RETURNING id")

    def count_connections(self):
        others = "backend_type = 'client backend' AND pid <> pg_backend_pid()"
        return self.sql(f"SELECT count(*) FROM pg_stat_activity WHERE {others}")[0][0]


def status(running, field):
    """Return a number from /proc/PID/status. Memory is in KB."""
    lines = Path(f"/proc/{running.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def cpu_seconds(running):
    fields = Path(f"/proc/{running.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def count_files(running):
    return len(os.listdir(f"/proc/{running.process.pid}/fd"))
