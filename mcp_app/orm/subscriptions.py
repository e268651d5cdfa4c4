"""To be deleted with its last callers: subscribers now read their rows again by themselves."""

from typing import Any


def topic(model: Any, key: Any = None) -> str:
    collection = f"resource:django://{model._meta.app_label}/{model._meta.model_name}"
    return collection if key is None else f"{collection}/{key}"


def listen(models: Any) -> None:
    pass
