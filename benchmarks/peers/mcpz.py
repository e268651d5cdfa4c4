"""django-mcpz, as a URLconf. It has no async tools and no progress."""

import msgspec
from django.conf import settings
from django.urls import path
from django_mcpz.bearer_tokens.auth import token_auth
from django_mcpz.server import MCPServer, public

from benchmarks.host import work

server = MCPServer(name="peer", version="1", auth=token_auth if settings.BENCH_AUTH else public)
urlpatterns = [path("mcp", server)]
permission = settings.BENCH_PERMISSION

Add = msgspec.defstruct("Add", [("a", int), ("b", int)])
Get = msgspec.defstruct("Get", [("pk", int)])
List = msgspec.defstruct("List", [("limit", int)])
Search = msgspec.defstruct("Search", [("query", str), ("limit", int, 10), ("exact", bool, False)])


@server.tool(description=work.add.__doc__, permission=permission)
def add(request, params: Add):
    return work.add(params.a, params.b)


@server.tool(description=work.get_order.__doc__, permission=permission)
def get_order(request, params: Get):
    return work.one_order(request, params.pk)


@server.tool(description=work.list_orders.__doc__, permission=permission)
def list_orders(request, params: List):
    return work.first_orders(request, params.limit)


def filler(request, params: Search):
    return work.filler(params.query, params.limit, params.exact)


for name in work.filler_names(besides=3):
    server.tool(name=name, description=work.filler.__doc__, permission=permission)(filler)
