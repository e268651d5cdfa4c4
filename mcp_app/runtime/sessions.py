"""The session of a request that has no cookie."""

from typing import Any

from django.contrib.sessions.backends.base import SessionBase
from django.utils.crypto import get_random_string, salted_hmac
from django.utils.functional import cached_property  # Python 3.11's takes a lock for all threads.


class EmptySession(SessionBase):
    """Starts empty and is never stored. Projects keep rows, such as a cart, under its key.

    So the key is the same in each of an owner's calls, and new each time where there is no owner.
    """

    def __init__(self, owner: str):
        super().__init__()
        self.owner = owner

    @cached_property
    def session_key(self) -> str:
        seed = self.owner or get_random_string(32)
        return salted_hmac(__name__, seed, algorithm="sha256").hexdigest()[:32]

    def load(self) -> dict[str, Any]:
        return {}

    def exists(self, session_key: str) -> bool:
        return session_key == self.session_key

    def create(self) -> None:
        pass

    def save(self, must_create: bool = False) -> None:
        pass

    def delete(self, session_key: str | None = None) -> None:
        pass
