"""Waking subscribers when rows change. What each may hear is decided on its side, by reading."""

import logging
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from django.db.models import Model, signals

from mcp_app.events import hub
from mcp_app.exceptions import log_failure
from mcp_app.orm.fields.values import key_text

logger = logging.getLogger("mcp_app.orm")

# Collections of exposed models. An admin site's may still grow.
exposed: list[Iterable[type[Model]]] = []


def root_of(model: Any) -> Any:
    """Proxies, children and parents of a model share its rows, and so its topics."""
    while model._meta.pk.is_relation and model._meta.pk.remote_field.parent_link:
        model = model._meta.pk.related_model
    return model._meta.concrete_model


def topic(model: type[Model], key: Any = None) -> str:
    opts = root_of(model)._meta
    collection = f"resource:django://{opts.app_label}/{opts.model_name}"
    return collection if key is None else f"{collection}/{key_text(key)}"


def listen(models: Iterable[type[Model]]) -> None:
    """Announce changes of these models, and of the rows that they may list."""
    if not exposed:
        signals.post_save.connect(row_changed)
        connect_lightly(signals.post_delete, row_changed)
        connect_lightly(signals.m2m_changed, links_changed)
    exposed.append(models)
    shown_in.cache_clear()


@cache
def shown_in(sender: Any) -> list[tuple[Any, str]]:
    """Return the exposed models in which a row may show, each with the attribute of its key."""
    roots = {root_of(m) for models in exposed for m in models if m._meta.app_label != "mcp_app"}
    places = [(sender, "pk")] + [
        (field.related_model, field.attname)
        for field in sender._meta.concrete_fields
        if field.is_relation and not field.remote_field.hidden and field.target_field.primary_key
    ]
    if sender._meta.auto_created:
        places = [(f.related_model, f.attname) for f in sender._meta.fields if f.is_relation]
    return [(model, attname) for model, attname in places if root_of(model) in roots]


def is_watched(model: type[Model]) -> bool:
    try:
        return hub.is_watched(topic(model))
    except Exception as error:  # The host's write must not fail because of us.
        log_failure(logger, "Looking for subscribers", error)
        return False


def row_changed(sender: Any, instance: Model, using: str, **kwargs: Any) -> None:
    for model, attname in shown_in(sender):
        if is_watched(model):
            key = instance.pk if attname == "pk" else vars(instance).get(attname)
            publish(model, [key], using)


def links_changed(sender: Any, instance: Model, action: str, using: str, **kwargs: Any) -> None:
    if not shown_in(sender):
        return
    if action.startswith("post_"):
        for model, keys in (type(instance), [instance.pk]), (kwargs["model"], kwargs["pk_set"]):
            if is_watched(model):
                publish(model, keys or (), using)
    elif action == "pre_clear" and sender._meta.auto_created and is_watched(kwargs["model"]):
        # Afterwards nothing tells which rows were linked.
        source, target = [field for field in sender._meta.fields if field.is_relation]
        near, far = (target, source) if kwargs["reverse"] else (source, target)
        links = sender._base_manager.using(using).filter(**{near.name: instance.pk})
        publish(kwargs["model"], links.values_list(far.name, flat=True), using)


def publish(model: type[Model], keys: Iterable[Any], using: str) -> None:
    for key in {None, *keys}:
        hub.publish(topic(model, key), using=using)


def connect_lightly(signal: Any, receiver: Callable[..., None]) -> None:
    """Connect a receiver that counts as a listener only while somebody subscribes.

    Django gives up its fast ways to delete rows and to add links as soon as the signal has any
    listener. The host must not pay that for subscriptions that nobody holds.
    """

    def has_listeners(sender: Any = None) -> bool:
        synchronous, asynchronous = signal._live_receivers(sender)
        if asynchronous or any(other is not receiver for other in synchronous):
            return True
        return sender is not None and any(is_watched(model) for model, _ in shown_in(sender))

    signal.connect(receiver)
    signal.has_listeners = has_listeners
