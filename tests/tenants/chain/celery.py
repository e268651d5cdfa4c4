from celery import Celery

app = Celery("chain")
app.config_from_object("django.conf:settings", namespace="CELERY")
