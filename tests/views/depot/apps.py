from django.apps import AppConfig


class DepotConfig(AppConfig):
    name = "tests.views.depot"
