"""A project with a Celery app of its own, which does not even call autodiscover_tasks()."""

from celery import Celery, signals

app = Celery("works")
app.config_from_object("django.conf:settings", namespace="CELERY")


@signals.worker_ready.connect
def announce(**kwargs):
    print("Ready.", flush=True)
