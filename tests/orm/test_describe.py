"""What describe_models says beyond the fields, and what doctor is told."""

import json

from django.db import connection
from django.utils import timezone

from mcp_app import Context
from mcp_app.orm import describe
from tests.orm.trade import models as m


def test_it_gives_the_day_and_what_sql_needs(trade, settings):
    settings.TIME_ZONE = "Pacific/Kiritimati"
    today = timezone.localdate().isoformat()
    for models in [], ["line", "product"]:
        result = trade.call("describe_models", models=models).data
        assert (result["today"], result["time_zone"]) == (today, "Pacific/Kiritimati")
        assert result["dialect"] == connection.display_name.lower()
    line, product = result["models"]
    assert (line["table"], line["fields"]["order"]["column"]) == ("trade_line", "order_id")
    assert product["fields"]["tags"]["through"] == "trade_product_tags(product_id, tag_id)"


def test_the_tools_are_few_and_short_and_the_first_is_loaded_at_once(trade):
    tools = trade.tools()
    assert len(json.dumps(list(tools.values()), separators=(",", ":"))) < 8000
    assert tools["describe_models"]["_meta"] == {"anthropic/alwaysLoad": True}


def test_failures_name_the_field(server, rep, rows, monkeypatch):
    monkeypatch.setattr(m.Customer, "initial", property(lambda self: 1 / 0))
    server.model(m.Customer, fields=["id", "name", "initial"], metrics={"x": "sum(name)"})
    server.model(m.Tag, fields=["id"], get_queryset=lambda request: request.tenant)
    server.model(m.Region, fields=["name"])

    @server.tool(read_only=True)
    def examine(ctx: Context):
        models = ctx.request.gate.visible("model")
        return {model.name: dict(describe.failures(ctx.request, model)) for model in models}

    found = rep.call("examine").data
    assert found["trade.customer"].keys() == {"initial", "x"}
    assert found["trade.customer"]["initial"] == "ZeroDivisionError: division by zero"
    assert "'tenant'" in found["trade.tag"][""]
    assert found["trade.region"] == {}
