"""Waking subscribers when rows change. What each may hear is decided on its side, by reading."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from django.db import transaction
from django.db.models import Model, signals

from mcp_app.events import hub
from mcp_app.exceptions import log_failure
from mcp_app.orm.values import key_text

logger = logging.getLogger("mcp_app.orm")

PREFIX = "resource:django://"


def root_of(model: Any) -> Any:
    """Proxies, children and parents of a model share its rows, and so its topics."""
    while model._meta.pk.is_relation and model._meta.pk.remote_field.parent_link:
        model = model._meta.pk.related_model
    return model._meta.concrete_model


def topic(model: type[Model], key: Any = None) -> str:
    opts = root_of(model)._meta
    collection = f"{PREFIX}{opts.app_label}/{opts.model_name}"
    return collection if key is None else f"{collection}/{key_text(key)}"


def row_changed(sender: Any, instance: Model, using: str, **kwargs: Any) -> None:
    if is_heard(sender):
        publish(rows_showing(instance), using)


def links_changed(
    sender: Any, instance: Model, action: str, model: Any, pk_set: Any, using: str, **kwargs: Any
) -> None:
    if action.startswith("post_") and is_heard(sender):
        publish([(type(instance), instance.pk), *((model, key) for key in pk_set or ())], using)


def is_heard(sender: Any) -> bool:
    # Asking may read our own tables, and a migration's models may come before those.
    is_ours = sender._meta.app_label == "mcp_app" or sender.__module__ == "__fake__"
    return not is_ours and sender._meta.app_label != "migrations" and hub.is_watched(PREFIX)


def rows_showing(instance: Model) -> Iterator[tuple[Any, Any]]:
    """Yield the row, and those that it points at, since they may list it."""
    yield type(instance), instance.pk
    field: Any
    for field in instance._meta.concrete_fields:
        if field.is_relation and field.target_field.primary_key:
            yield field.related_model, vars(instance).get(field.attname)


def publish(rows: Iterable[tuple[Any, Any]], using: str) -> None:
    try:
        for model, key in rows:
            if key is not None and hub.is_watched(topic(model)):
                for name in (topic(model), topic(model, key)):
                    transaction.on_commit(lambda name=name: hub.publish(name), using, robust=True)  # type: ignore[misc]
    except Exception as error:
        log_failure(logger, "Announcing a change", error)


def connect_lightly(signal: Any, receiver: Callable[..., None]) -> None:
    """Connect a receiver that counts as a listener only while somebody subscribes.

    Django gives up its fast ways to delete rows and to add links as soon as the signal has any
    listener. The host must not pay that for subscriptions that nobody holds.
    """

    def has_listeners(sender: Any = None) -> bool:
        synchronous, asynchronous = signal._live_receivers(sender)
        others = asynchronous or any(other is not receiver for other in synchronous)
        return bool(
            others or (sender and is_heard(sender) and any(map(is_shown, shown_in(sender))))
        )

    signal.connect(receiver)
    signal.has_listeners = has_listeners


def shown_in(model: Any) -> list[Any]:
    return [model, *(f.related_model for f in model._meta.concrete_fields if f.is_relation)]


def is_shown(model: Any) -> bool:
    return hub.is_watched(topic(model))


def listen() -> None:
    """Start once a model is exposed. Any model's rows may show in it, so this hears them all."""
    signals.post_save.connect(row_changed)
    connect_lightly(signals.post_delete, row_changed)
    connect_lightly(signals.m2m_changed, links_changed)
