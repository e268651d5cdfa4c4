from django.apps import AppConfig


class StudioConfig(AppConfig):
    name = "tests.orm.write"
    label = "studio"
