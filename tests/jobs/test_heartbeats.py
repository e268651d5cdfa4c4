import threading
from concurrent.futures import ThreadPoolExecutor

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
