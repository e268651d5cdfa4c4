"""What the toolkit and oauthlib do differently in a step of our sign-in, and nowhere else."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.db import router
from django.db.models import Model

is_signing_in = ContextVar("is_signing_in", default=False)

# At the level DEBUG, these write out codes and tokens.
for grant in ("authorization_code", "refresh_token"):
    logger = logging.getLogger(f"oauthlib.oauth2.rfc6749.grant_types.{grant}")
    logger.addFilter(lambda record: not is_signing_in.get())


class SignInRouter:
    """Each step reads what the last one has only just written, so no replica will do.

    The toolkit's queries name no database, and only a router can steer them.
    """

    def db_for_read(self, model: type[Model], **hints: Any) -> str | None:
        return router.db_for_write(model, **hints) if is_signing_in.get() else None


@contextmanager
def signing_in() -> Iterator[None]:
    if router.routers and not isinstance(router.routers[0], SignInRouter):
        router.routers = [SignInRouter(), *router.routers]
    token = is_signing_in.set(True)
    try:
        yield
    finally:
        is_signing_in.reset(token)
