"""Ready-made transforms. Each maps a component to how it appears, or to None to leave it out."""

from collections.abc import Callable, Mapping
from typing import Any

from mcp_app.core.aliases import Filler, alias
from mcp_app.core.components import Component, Prompt, Resource, Tool
from mcp_app.core.registry import Transform


def prefix(text: str) -> Transform:
    """Start the name of each tool and prompt with ``text``."""

    def transform(component: Component) -> Component:
        # Built-in tools keep their names, since their messages refer to one another.
        if component.builtin or not isinstance(component, Tool | Prompt):
            return component
        return alias(component, name=text + component.name)

    return transform


def rename(**names: str) -> Transform:
    """Give tools and prompts other names: ``rename(shop_order_detail="order")``."""

    def transform(component: Component) -> Component:
        if component.name in names and isinstance(component, Tool | Prompt):
            return alias(component, name=names[component.name])
        return component

    return transform


def only_tags(*tags: str) -> Transform:
    """Leave out whatever has none of these tags."""
    # What belongs to another component, or serves others, goes where they go.
    return lambda c: c if c.builtin or c.parent or not set(tags).isdisjoint(c.tags) else None


def without_tags(*tags: str) -> Transform:
    """Leave out whatever has one of these tags."""
    return lambda component: component if set(tags).isdisjoint(component.tags) else None


def fill(**arguments: Callable[[Any], Any]) -> Transform:
    """Hide arguments, and make their values from the request: ``fill(tenant=get_tenant)``."""
    return hiding(arguments)


def hide(*names: str) -> Transform:
    """Hide arguments, which then take their defaults."""
    return hiding(dict.fromkeys(names))


def hiding(hidden: Mapping[str, Filler]) -> Transform:
    def transform(component: Component) -> Component | None:
        if isinstance(component, Resource):
            # A client writes a URI's variables itself, so they cannot be kept from it.
            return None if hidden.keys() & component.template.variables else component
        if component.builtin or not isinstance(component, Tool | Prompt):
            return component
        for name in component.input_schema.get("required", ()):
            if name in hidden and hidden[name] is None:
                raise TypeError(f"The {component} has no default for {name!r}. Use fill().")
        return alias(component, hidden)

    return transform
