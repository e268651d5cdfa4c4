"""The functions that the servers expose: the same code behind each of them."""

from typing import Any

from django.conf import settings

from benchmarks.host.models import Membership, Order
from benchmarks.host.sample import FIELDS


def current_orders(request=None):
    if not settings.BENCH_DEPLOYED:
        return Order.objects.filter(archived=False)
    memberships = Membership.objects.filter(user=request.user, tenant=request.tenant)
    return Order.objects.filter(archived=False, team__in=memberships.values("team"))


def one_order(request, pk):
    return {"rows": list(current_orders(request).filter(pk=pk).values(*FIELDS))}


def first_orders(request, limit):
    return {"rows": list(current_orders(request).order_by("pk").values(*FIELDS)[:limit])}


def add(a: int, b: int) -> dict[str, int]:
    """Add two numbers."""
    return {"sum": a + b}


async def add_async(a: int, b: int) -> dict[str, int]:
    """Add two numbers."""
    return {"sum": a + b}


def get_order(pk: int) -> dict[str, Any]:
    """Fetch an order."""
    return one_order(None, pk)


def list_orders(limit: int) -> dict[str, Any]:
    """Fetch the first orders."""
    return first_orders(None, limit)


def filler(query: str, limit: int = 10, exact: bool = False) -> str:
    """Search one of the company's systems, and return the best matches as text."""
    return query


def filler_names(*, besides):
    """Names that bring a server with ``besides`` other tools up to the size being measured."""
    return [f"search_{number:04}" for number in range(besides, settings.BENCH_TOOLS)]
