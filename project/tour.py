"""A page that makes the calls that an LLM would, from the browser and with real tokens."""

import json
from dataclasses import dataclass

from django.shortcuts import render
from django.utils import timezone
from django.utils.functional import lazy


@dataclass
class Step:
    question: str
    lesson: str
    user: str
    tool: str
    arguments: dict

    @property
    def call(self):
        return json.dumps({"name": self.tool, "arguments": self.arguments}, indent=2, default=str)


def first_of_month():
    return f"{timezone.localdate():%Y-%m}-01"


SOLD = {"order__status__in": ["paid", "shipped"]}
BY_COUNTRY = {
    "model": "shop.orderline",
    "filter": SOLD,
    "group_by": ["order__customer__country"],
    "metrics": ["revenue"],
    "order_by": ["-revenue"],
}
BEST_TWO = (
    "SELECT * FROM (SELECT c.country, c.name, c.email, SUM(o.total) AS spent, "
    "RANK() OVER (PARTITION BY c.country ORDER BY SUM(o.total) DESC) AS place "
    "FROM shop_customer c JOIN shop_order o ON o.customer_id = c.id "
    "WHERE o.status IN ('paid', 'shipped') GROUP BY c.id, c.country, c.name, c.email) ranked "
    "WHERE place <= 2 ORDER BY country, place"
)
CHASE = {
    "op": "update",
    "model": "shop.order",
    "filter": {"status": "pending", "customer__country": "IE"},
    "values": {"note": "Chased for payment."},
}

STEPS = [
    Step(
        "How has revenue grown, month by month?",
        "“Revenue” is a metric that shop/mcp.py defines. The numbers go from the database to the "
        "chart, so a model cannot mistype them.",
        "admin",
        "show_chart",
        {
            "model": "shop.orderline",
            "filter": SOLD | {"order__placed_at__lt": lazy(first_of_month, str)()},
            "group_by": ["month(order__placed_at)", "product__category"],
            "metrics": ["revenue"],
            "type": "line",
            "title": "Revenue by month, in euros",
        },
    ),
    Step(
        "Which countries buy the most?",
        "The shop sells to six. A sales rep gets only their own three, however they ask.",
        "rep",
        "show_chart",
        BY_COUNTRY | {"type": "bar", "title": "Revenue by country, in euros"},
    ),
    Step(
        "Who are the two best customers in each country?",
        "Any SELECT works, over the rows that the caller may see. Email addresses are masked.",
        "admin",
        "show_chart",
        {"sql": BEST_TWO, "type": "table", "title": "The best customers"},
    ),
    Step(
        "Note on every unpaid Irish order that we have chased it.",
        "A batch is shown before it is saved, is saved whole or not at all, and can be undone.",
        "rep",
        "change_records",
        {"changes": [CHASE], "preview": True},
    ),
    Step(
        "Refund order 1495. It came late.",
        "This is the shop's own refund view, and it waits for a person. To decide, log in as "
        "admin, with the password that “make demo” printed.",
        "rep",
        "refund_order",
        {"pk": 1495, "reason": "late"},
    ),
    Step(
        "Give me every order as a spreadsheet.",
        "The rows stay out of the conversation. The link lasts a quarter of an hour.",
        "admin",
        "query_records",
        {
            "model": "shop.order",
            "fields": ["id", "customer__name", "status", "total", "placed_at"],
            "export": "xlsx",
        },
    ),
]


def tour(request):
    return render(request, "tour.html", {"steps": STEPS})
