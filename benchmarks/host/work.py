"""The functions that the servers expose: the same code behind each of them."""

from typing import Any

from django.conf import settings

from benchmarks.host.models import Order
from benchmarks.host.sample import FIELDS


def current_orders():
    return Order.objects.filter(archived=False)


def add(a: int, b: int) -> dict[str, int]:
    """Add two numbers."""
    return {"sum": a + b}


async def add_async(a: int, b: int) -> dict[str, int]:
    """Add two numbers."""
    return {"sum": a + b}


def get_order(pk: int) -> dict[str, Any]:
    """Fetch an order."""
    return {"rows": list(current_orders().filter(pk=pk).values(*FIELDS))}


def list_orders(limit: int) -> dict[str, Any]:
    """Fetch the first orders."""
    return {"rows": list(current_orders().order_by("pk").values(*FIELDS)[:limit])}


def filler(query: str, limit: int = 10, exact: bool = False) -> str:
    """Search one of the company's systems, and return the best matches as text."""
    return query


def filler_names(*, besides):
    """Names that bring a server with ``besides`` other tools up to the size being measured."""
    return [f"search_{number:04}" for number in range(besides, settings.BENCH_TOOLS)]
