"""All that a request can leave behind, and a way back to how it began."""

import datetime
import re
import sqlite3
from collections import Counter

from celery.signals import before_task_publish
from django.core import mail
from django.core.cache import cache
from django.core.files.storage import default_storage
from django.db import connection

MOMENT = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?")
SUFFIX = re.compile(
    r"(?<=dot)_\w{7}|[0-9a-f]{8}(-?[0-9a-f]{4}){4}[0-9a-f]{8}"
)  # Random parts of names.


class World:
    def __init__(self):
        self.start = sqlite3.connect(":memory:")
        connection.connection.backup(self.start)
        self.files = dict(stored_files())
        self.began = str(datetime.datetime.now(datetime.UTC).replace(tzinfo=None))
        names = connection.introspection.table_names()
        self.tables = [n for n in names if not n.startswith(("mcp_app_", "django_session"))]
        self.rows, self.tasks = self.read(), []
        before_task_publish.connect(self.note_task)

    def note_task(self, sender, body, **kwargs):
        self.tasks.append((sender, str(body[0]), connection.in_atomic_block))

    def reset(self):
        self.start.backup(connection.connection)
        for name, _ in list(stored_files()):
            default_storage.delete(name)
        for name, content in self.files.items():
            with default_storage.open(name, "wb") as file:
                file.write(content)
        cache.clear()
        mail.outbox, self.tasks = [], []

    def read(self):
        query = connection.connection.execute
        return {name: query(f'SELECT * FROM "{name}"').fetchall() for name in self.tables}

    def effects(self):
        """Return what has changed, by its place."""
        found = {
            ("file", SUFFIX.sub("", n)): hash(c)
            for n, c in stored_files()
            if self.files.get(n) != c
        }
        found |= {("task", index): task for index, task in enumerate(self.tasks)}
        for index, message in enumerate(mail.outbox):
            found["mail", index] = (sorted(message.to), message.subject, len(message.attachments))
            found["mail", index, "body"] = message.body
        for name, rows in self.read().items():
            if rows == self.rows[name]:
                continue
            before, after = Counter(self.rows[name]), Counter(rows)
            found[name, "gone"] = [row[0] for row in before - after]
            for index, row in enumerate(after - before):
                found |= {(name, index, place): self.timeless(v) for place, v in enumerate(row)}
        return found

    def timeless(self, value):
        def replace(moment):
            is_now = self.began[:10] == moment[0][:10] and self.began[11:19] <= moment[0][11:]
            return "now" if is_now else moment[0]

        return MOMENT.sub(replace, SUFFIX.sub("", str(value)))


def stored_files(folder=""):
    folders, names = default_storage.listdir(folder)
    for name in names:
        with default_storage.open(folder + name, "rb") as file:
            yield folder + name, file.read()
    for name in folders:
        yield from stored_files(f"{folder}{name}/")
