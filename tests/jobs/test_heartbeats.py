import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from django.db import connections

from mcp_app.jobs import heartbeats


def test_many_can_open_a_new_file_at_once(tmp_path, django_db_blocker):
    barrier = threading.Barrier(4)

    def open_file(number):
        barrier.wait()
        heartbeats.open_file(connections["other"], f"{tmp_path}/{number // 4}").close()

    with django_db_blocker.unblock(), ThreadPoolExecutor(4) as threads:
        list(threads.map(open_file, range(200)))
    assert len(list(tmp_path.glob("[0-9]"))) == 10


def test_a_file_of_the_first_release_keeps_its_verdicts(tmp_path, django_db_blocker):
    path = str(tmp_path / "db-jobs")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE mcp_app_pulse AS SELECT 'cancelled' AS verdict")
    main = connections["other"]
    with django_db_blocker.unblock(), closing(heartbeats.open_file(main, path)) as beside:
        rows = beside.cursor().execute("SELECT * FROM mcp_app_heartbeat").fetchall()
    assert rows == [("cancelled",)]
