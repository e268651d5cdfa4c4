from django.apps import AppConfig


class ChinookConfig(AppConfig):
    name = "tests.orm.chinook"
