"""Everything that the shop offers over MCP. No other file in the app mentions it."""

import calendar
import time
from decimal import Decimal

from mcp_app import Context, ModelResource, ToolError, mcp
from project.shop import reports
from project.shop.forms import RefundForm
from project.shop.models import Customer, Order, OrderLine, Product

# Models. A field that is not listed, such as a product's cost, is out of reach.

mcp.model(
    Product,
    fields=["id", "sku", "name", "category", "price", "stock"],
    search_fields=["name", "sku"],
)


class OwnRecords(ModelResource):
    def get_queryset(self, request):
        return self.model.objects.visible_to(request.user)


@mcp.model(Customer)
class CustomerResource(OwnRecords):
    fields = ["id", "name", "email", "city", "country", "orders"]
    masked_fields = ["email"]
    search_fields = ["name", "city"]


@mcp.model(Order)
class OrderResource(OwnRecords):
    fields = ["id", "customer", "status", "total", "placed_at", "note", "lines"]
    metrics = {"average_order": "round(avg(total), 2)"}
    operations = ["create", "update"]

    def get_writable_fields(self, request, obj=None):
        # Never the status: paying and refunding have rules, which their own views keep.
        return ["note"] if obj else ["customer", "note", "lines"]


@mcp.model(OrderLine)
class OrderLineResource(ModelResource):
    fields = ["id", "order", "product", "quantity", "unit_price"]
    scoped_by = "order"
    metrics = {"revenue": "sum(quantity * unit_price)", "units": "sum(quantity)"}
    operations = ["create"]
    writable_fields = ["order", "product", "quantity"]


# Views, as they are. Each keeps its own permission checks.

mcp.view("shop:dashboard", read_only=True)
mcp.view("shop:search", params={"q": str, "page": int}, read_only=True)
mcp.view("shop:order-list", params={"status": Order.Status}, read_only=True)
mcp.view("shop:order-detail", read_only=True)
mcp.view("shop:orders-csv", read_only=True)
mcp.view("shop:low-stock", read_only=True)
mcp.view("shop:product-list", read_only=True)
mcp.view("shop:place-order", method="POST", name="place_order")
mcp.view("shop:refund", method="POST", form=RefundForm, name="refund_order", approval=True)
mcp.view("shop:customer-update", method="POST", name="update_customer")
mcp.view("shop:product-restock", method="POST", name="restock_product")
mcp.admin_action(Order, "mark_paid")


# Functions.


@mcp.tool(permission="shop.view_order", read_only=True, tags={"sales"})
def shipping_cost(order: Order, express: bool = False) -> Decimal:
    """Quote shipping for an order, in euros.

    Args:
        order: The order's id.
        express: Deliver on the next working day.
    """
    grams = sum(line.quantity * line.product.grams for line in order.lines.select_related())
    if not grams:
        raise ToolError(f"{order} has no lines, so there is nothing to ship.")
    cost = Decimal("4.90") + Decimal("0.35") * grams / 1000
    return round(cost * 2 if express else cost, 2)


@mcp.tool(task=True, permission="shop.view_order", read_only=True, tags={"sales"})
def export_orders(year: int, ctx: Context) -> str:
    """Export a year's orders as CSV. Takes a few seconds, and reports progress."""
    if not 2000 <= year <= 2999:
        raise ToolError("Give a year from 2000 to 2999.")
    orders = Order.objects.visible_to(ctx.user).filter(placed_at__year=year)
    rows = []
    for month in range(1, 13):
        rows += reports.csv_rows(orders.filter(placed_at__month=month))
        time.sleep(0.2)  # Slow enough to watch.
        ctx.progress(month, total=12, message=calendar.month_name[month])
    return reports.as_csv(rows)


@mcp.resource("shop://terms", mime_type="text/markdown")
def terms() -> str:
    """The terms of sale."""
    return (
        "# Terms of sale\n\n"
        "- Invoices are due in 30 days. Goods ship once they are paid for.\n"
        "- Lines of 20 units or more may get 10% off.\n"
        "- Damaged, late or wrong goods are refunded in full.\n"
    )


@mcp.prompt(permission="shop.view_order")
def review(order: Order) -> str:
    """Check an order before it ships."""
    lines = "\n".join(
        f"- {line} at {line.unit_price} (list price {line.product.price})"
        for line in order.lines.select_related("product")
    )
    return (
        f"Review order {order.pk} from {order.customer}, which is {order.status}:\n{lines}\n\n"
        "Compare it with shop://terms and with this customer's earlier orders, "
        "and point out anything unusual."
    )
