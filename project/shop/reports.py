import csv
from io import StringIO

from django.utils.timezone import localdate

CSV_HEADER = ["order", "date", "customer", "country", "status", "total"]


def csv_rows(orders):
    return [
        [
            order.pk,
            localdate(order.placed_at),
            as_text(order.customer.name),
            order.customer.country,
            order.status,
            order.total,
        ]
        for order in orders.select_related("customer").order_by("placed_at")
    ]


def as_csv(rows):
    output = StringIO()
    csv.writer(output).writerows([CSV_HEADER, *rows])
    return output.getvalue()


def as_text(value):
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
