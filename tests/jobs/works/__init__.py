"""A project with a Celery app of its own, which does not even call autodiscover_tasks()."""

from celery import Celery

app = Celery("works")
app.config_from_object("django.conf:settings", namespace="CELERY")
