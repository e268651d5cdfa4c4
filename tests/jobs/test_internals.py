"""What jobs rely on in the undocumented parts of Celery and Python."""

import subprocess
import sys

CODE = """
from concurrent.futures import ThreadPoolExecutor
from celery import Celery
from mcp_app.runtime import internals

assert internals.celery_app() is None
app = Celery("host")
assert internals.celery_app() is app
internals.before_threads_end(lambda: ThreadPoolExecutor().submit(print, "still working").result())
"""


def test_no_app_is_made_and_executors_outlast_the_callback():
    done = subprocess.run([sys.executable, "-c", CODE], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("still working\n", "")
