"""The rows in the database, which are also what each server's answer is compared with."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

FIELDS = ["id", "reference", "customer", "status", "quantity", "total", "placed_at"]
COUNT = 5000
USERS = 2000
TENANTS = {"acme": 1, "globex": 2}


def order(number):
    return {
        "id": number,
        "reference": f"ORD-{number:06}",
        "customer": f"Customer {number % 97}",
        "status": ["pending", "paid", "shipped"][number % 3],
        "quantity": number % 20 + 1,
        "total": Decimal(number * 137 % 100_000).scaleb(-2),
        "placed_at": datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=number * 4001),
    }
