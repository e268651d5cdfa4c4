"""What a view's own code names, which is all that shows the forms and inputs of many views."""

import inspect
import re
from contextlib import suppress
from typing import Any

FRAMEWORKS = ("builtins", "typing", "abc", "django", "django_filters", "rest_framework")
BODY_VARIABLE = re.compile(
    r"(\w+) = (?:json\.loads\()?(?:self\.)?request\.(?:body|data)\b(?![.\[])"
)


def package_of(code: Any) -> str:
    return (getattr(code, "__module__", None) or "builtins").partition(".")[0]


def is_framework(code: Any) -> bool:
    return package_of(code) in FRAMEWORKS


def functions_of(view: Any) -> list[Any]:
    """Return the project's own code in a view: the function, or the class's methods."""
    if not inspect.isclass(view):
        members = [getattr(view, "__func__", view)]
    else:
        bases = [base for base in view.__mro__ if not base.__module__.startswith("django.")]
        members = [member for base in bases for member in vars(base).values()]
    return [inspect.unwrap(member) for member in members if inspect.isfunction(member)]


def names_in(view: Any) -> list[str]:
    """Return the globals and attributes that a view's own code names, in order."""
    return [name for function in functions_of(view) for name in function.__code__.co_names]


def text_of(view: Any) -> str:
    """Return a view's own source, as far as it is installed."""
    texts = []
    for function in functions_of(view):
        with suppress(OSError):
            texts.append(inspect.getsource(function))
    return "\n".join(texts)


def constants_in(view: Any) -> set[Any]:
    """Return the literals in a view's own code, and the names of the keywords that it passes."""
    constants = [each for function in functions_of(view) for each in function.__code__.co_consts]
    return {item for each in constants for item in (each if isinstance(each, tuple) else [each])}


def classes_in(view: Any, base: type) -> list[Any]:
    """Return the subclasses of ``base`` that a view's code names, alone or through a module."""
    found = []
    for function in functions_of(view):
        names = function.__code__.co_names
        values = [function.__globals__.get(name) for name in names]
        modules = [vars(value) for value in values if inspect.ismodule(value)]
        values += [module.get(name) for module in modules for name in names]
        found += [value for value in values if inspect.isclass(value) and issubclass(value, base)]
    return list(dict.fromkeys(found))


def body_lookups(text: str) -> set[tuple[str, str]]:
    """Return the keys that source text looks up in the body, each with what it is assigned to."""
    bodies = "|".join(["POST", r"request\.data", *BODY_VARIABLE.findall(text)])
    lookup = rf"""\b(?:{bodies})(?:\.get\(|\.getlist\(|\[)\s*["'](\w+)["']"""
    found = re.findall(rf"(?:\b(\w+) ?= ?[\w.(]*?)?{lookup}", text)
    return {(key, target or key) for target, key in found}


def page_lookups(text: str) -> list[str]:
    """Return the keys of page numbers that source text looks up in the query string."""
    keys = re.findall(r"""\bGET(?:\.get\(|\[)[\s_(]*["']((?:\w+_)?page)["']""", text)
    return [key for key in keys if not key.endswith("per_page")]
