"""Those guards of a view that are known to depend on the user alone.

They only decide whether a tool is listed. The view applies them again, with all its others.
"""

import inspect
from collections.abc import Callable
from typing import Any

from mcp_app.views.wrappers import django_decorators

UserTest = Callable[[Any], Any]

DECORATORS = ("django.contrib.auth.decorators", "django.contrib.admin.views.decorators")
MIXINS = "django.contrib.auth.mixins"  # Importing it would need the app registry.


def user_tests(view: Any, instance: Any) -> list[UserTest]:
    tests = [
        test
        for wrapper, test in django_decorators(view, "test_func")
        # A project's own test is run only if its refusal, a bare redirect, would pass for success.
        if test.__module__ in DECORATORS or not getattr(wrapper, "redirect_field_name", True)
        if not inspect.iscoroutinefunction(test)
    ]
    if not is_inherited(instance, "dispatch"):
        return tests
    if any(base.__name__ == "LoginRequiredMixin" for base in type(instance).__mro__):
        tests.append(lambda user: user.is_authenticated)
    required = inspect.getattr_static(instance, "permission_required", None)
    is_fixed = isinstance(required, str | list | tuple | set)
    if is_fixed and is_inherited(instance, "has_permission", "get_permission_required"):
        tests.append(lambda user: user.has_perms(instance.get_permission_required()))
    return tests


def is_inherited(instance: Any, *methods: str) -> bool:
    return all(getattr(getattr(instance, m, None), "__module__", "") == MIXINS for m in methods)
