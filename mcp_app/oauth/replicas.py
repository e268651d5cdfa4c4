"""Keeping a sign-in off read replicas: each step reads what the last one has only just written.

The toolkit's queries name no database, so only a router can steer them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.db import router
from django.db.models import Model

signing_in = ContextVar("signing_in", default=False)


class SignInRouter:
    def db_for_read(self, model: type[Model], **hints: Any) -> str | None:
        return router.db_for_write(model, **hints) if signing_in.get() else None


@contextmanager
def reading_the_primary() -> Iterator[None]:
    if router.routers and not isinstance(router.routers[0], SignInRouter):
        router.routers = [SignInRouter(), *router.routers]
    token = signing_in.set(True)
    try:
        yield
    finally:
        signing_in.reset(token)
