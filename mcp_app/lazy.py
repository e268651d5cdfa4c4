from importlib import import_module
from typing import Any


class LazyModule:
    """A module that is imported at first use: because it needs the apps loaded, or because the
    host's start-up should not pay for it.
    """

    def __init__(self, name: str):
        self.name = name

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(import_module(self.name), attribute)
        setattr(self, attribute, value)
        return value
