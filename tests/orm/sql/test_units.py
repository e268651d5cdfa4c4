"""Amounts that have a unit, such as money."""

from tests.orm.trade import models as m


def test_amounts_in_different_units_are_not_added(server, rep):
    def ask(rest):
        return rep.call("query_sql", sql=f"SELECT sum(total) {rest}")

    server.model(m.Bill, fields=["id", "total"])
    amounts = [(10, "EUR"), (20, "EUR"), (15, "JPY")]
    m.Bill.objects.bulk_create(m.Bill(total=total, currency=unit) for total, unit in amounts)
    assert "differ in 'currency'" in ask("FROM trade_bill").text
    assert ask("FROM trade_bill WHERE currency = 'EUR'").data["rows"] == [["30.00"]]
    assert len(ask("FROM trade_bill GROUP BY currency").data["rows"]) == 2
    assert not ask("OVER (PARTITION BY currency) FROM trade_bill").is_error
    m.Bill.objects.update(currency="EUR")
    assert ask("FROM trade_bill").data["rows"] == [["45.00"]]
