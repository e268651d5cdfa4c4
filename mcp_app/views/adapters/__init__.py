"""The frameworks that views are written in. To add one, subclass ``Adapter`` and list it here."""

import sys
from typing import Any

from django.utils.module_loading import import_string

from mcp_app.views.adapters.base import Adapter
from mcp_app.views.adapters.django import DjangoAdapter

# By a module that is loaded in any project with such views. We never load it ourselves.
ADAPTERS = {
    "rest_framework.views": "mcp_app.views.adapters.drf.RestAdapter",
    "ninja.operation": "mcp_app.views.adapters.ninja.NinjaAdapter",
}


def adapter_for(view: Any) -> type[Adapter]:
    loaded = (import_string(path) for module, path in ADAPTERS.items() if module in sys.modules)
    return next((adapter for adapter in loaded if adapter.recognizes(view)), DjangoAdapter)
