"""A user that notes which of a rule's questions it answers with no."""

from collections.abc import Iterable
from typing import Any

from django.utils.functional import SimpleLazyObject
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

FLAGS = {
    "is_authenticated": _("is not logged in"),
    "is_staff": _("is not staff"),
    "is_superuser": _("is not a superuser"),
}


class Witness(SimpleLazyObject):  # type: ignore[type-arg]
    """The project's code takes it for the user, as it takes Django's own lazy ``request.user``."""

    findings: dict[str, None]

    def __init__(self, user: Any):
        super().__init__(lambda: user)
        self.__dict__["findings"] = {}  # An assignment would go to the user.

    def __getattr__(self, name: str) -> Any:
        value = super().__getattr__(name)
        if name in FLAGS and not value:
            self.findings[str(FLAGS[name])] = None
        return value

    def has_perm(self, name: str, *args: Any, **kwargs: Any) -> bool:
        if not (has_it := super().__getattr__("has_perm")(name, *args, **kwargs)):
            self.findings[gettext("lacks %s") % name] = None
        return bool(has_it)

    def has_perms(self, names: Iterable[str], *args: Any, **kwargs: Any) -> bool:
        return all([self.has_perm(name, *args, **kwargs) for name in names])  # noqa: C419
