"""The text of an ``mcp.py``."""

import json
import sys
import textwrap
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.contrib.admin.sites import all_sites
from django.urls import get_resolver

from mcp_app.management.drafts.fields import SHOWN, can_show, sort_fields
from mcp_app.management.drafts.scopes import Guess
from mcp_app.views.routes import routes_of

WIDTH = 88
HEADING = '''"""What an LLM may see. Nothing here can be written.

Each model also needs its "view" permission. Scopes marked CONFIRM are guesses:
read each one, correct it, and delete the mark.
"""
'''


def comment(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")


def assignment(name: str, values: Sequence[str]) -> list[str]:
    items = [json.dumps(value, ensure_ascii=False) for value in values]
    line = f"    {name} = [{', '.join(items)}]"
    if len(line) <= WIDTH:
        return [line]
    return [f"    {name} = [", *(f"        {item}," for item in items), "    ]"]


def resource(
    model: Any, names: Mapping[Any, str], guess: Guess | None, declared: Collection[Any]
) -> list[str]:
    name = names[model]
    is_taken = f"{name}Resource" in ("ModelResource", *names.values())
    fields = sort_fields(model, declared)
    lines = [f"@mcp.model({name})", f"class {name}{'MCP' * is_taken}Resource(ModelResource):"]
    lines += assignment("fields", fields.pop(SHOWN))
    for sort, hidden in fields.items():
        lines += comment(f"Left out, as {sort}: {', '.join(hidden)}.", "    ")
    return lines + (list(scope(guess)) if guess else [])


def scope(guess: Guess) -> Iterator[str]:
    yield ""
    yield from comment(f"CONFIRM: {guess.reason}", "    ")
    if guess.parents[1:]:
        yield from assignment("scoped_by", guess.parents)
    elif guess.parents:
        yield f'    scoped_by = "{guess.parents[0]}"'
    if guess.parents and not guess.lookup:
        return
    yield from [""] * bool(guess.parents)
    yield "    def get_queryset(self, request):"
    rows = "super().get_queryset(request)"
    if not guess.lookup:
        yield f"        return {rows}.none()  # Filter them instead."
        return
    user = "request.user.pk" if guess.lookup.endswith(("pk", "_id")) else "request.user"
    condition = f"{guess.lookup}={user}" + (guess.flag and f", {guess.flag}=True")
    if "__" in guess.lookup:  # A subquery, since a join could give a row twice.
        yield f"        rows = {rows}"
        yield f"        own = rows.filter({condition})"
        yield "        return rows.filter(pk__in=own)"
    else:
        yield f"        return {rows}.filter({condition})"


def imports(names: Mapping[Any, str]) -> Iterator[str]:
    by_module, unnamed = defaultdict(list), []
    for model, name in names.items():
        found: Any = getattr(sys.modules[model.__module__], model.__name__, None)
        if found is model:
            alias = "" if name == model.__name__ else f" as {name}"
            by_module[model.__module__].append(model.__name__ + alias)
        else:
            unnamed.append(f'{name} = apps.get_model("{model._meta.label}")')
    if unnamed:
        yield "from django.apps import apps"
    yield "from mcp_app import ModelResource, mcp" if names else "from mcp_app import mcp"
    yield from [""] * bool(by_module)
    for module, members in sorted(by_module.items()):
        line = f"from {module} import {', '.join(sorted(members))}"
        wrapped = [f"from {module} import (", *(f"    {each}," for each in sorted(members)), ")"]
        yield from [line] if len(line) <= WIDTH else wrapped
    yield from ["", *unnamed] if unnamed else []


def views_of(apps: Sequence[AppConfig]) -> Iterator[str]:
    homes = tuple(f"{app.name}." for app in apps)
    has_urls = getattr(settings, "ROOT_URLCONF", None)
    for route in routes_of(get_resolver()) if has_urls else ():
        view = getattr(route.view, "view_class", None) or getattr(route.view, "cls", route.view)
        if route.name and f"{view.__module__}.".startswith(homes):
            yield f'# mcp.view("{route.name}")'


def actions_of(names: Mapping[Any, str]) -> Iterator[str]:
    for site in all_sites:
        for model, name in names.items():
            is_offered = site.name == "admin" and site.is_registered(model)
            for action in (site.get_model_admin(model).actions or ()) if is_offered else ():
                yield f'# mcp.admin_action({name}, "{getattr(action, "__name__", action)}")'


def draft(
    apps: Sequence[AppConfig],
    models: Sequence[Any],
    guesses: Mapping[Any, Guess],
    declared: Collection[Any],
) -> str:
    """Return the text, or "" if the apps have nothing to offer."""
    counts = Counter(["ModelResource", *(model.__name__ for model in models)])
    prefixes = {model: model._meta.app_label.title().replace("_", "") for model in models}
    names = {
        model: prefixes[model] * (counts[model.__name__] > 1) + model.__name__
        for model in filter(can_show, models)
    }
    blocks = [resource(model, names, guesses.get(model), declared) for model in names]
    if skipped := [model.__name__ for model in models if model not in names]:
        blocks.append(comment(f"Left out, since their keys are private: {', '.join(skipped)}."))
    if views := list(dict.fromkeys(views_of(apps))):
        text = 'Uncomment a view to offer its page as a tool. Add method="POST" to send its form.'
        blocks.append([*comment(text), *views])
    if actions := list(dict.fromkeys(actions_of(names))):
        blocks.append(["# Admin actions. These change data.", *actions])
    if not blocks:
        return ""
    return "\n\n\n".join(map("\n".join, [[HEADING, *imports(names)], *blocks])) + "\n"
