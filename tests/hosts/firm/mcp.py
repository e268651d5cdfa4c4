import datetime
import time

from django.utils.translation import gettext

from mcp_app import Context, ModelResource, ToolError, mcp
from tests.hosts.firm.models import Invoice


@mcp.model(Invoice)
class InvoiceResource(ModelResource):
    fields = ["id", "amount", "issued_at"]
    operations = ["create", "update", "delete"]
    writable_fields = ["amount", "issued_at"]

    def get_queryset(self, request):
        return Invoice.objects.filter(owner=request.user.pk)

    def get_initial(self, request):
        return {"owner": request.user.pk}


mcp.view("invoice", name="invoice_page")
mcp.view("waive", method="POST")


@mcp.tool(read_only=True)
def issued_since(ctx: Context, moment: datetime.datetime) -> int:
    return Invoice.objects.filter(owner=ctx.user.pk, issued_at__gte=moment).count()


@mcp.tool
def reprice(ctx: Context, invoice: Invoice, amount: int) -> str:
    invoice.amount = amount
    invoice.save()
    if not ctx.elicit("Reprice it?"):
        raise ToolError("The user declined.")
    return gettext("Yes")


@mcp.tool(task=True)
def close_books(ctx: Context, invoice: Invoice) -> list[str]:
    for month in range(1, 4):
        ctx.progress(month, total=3)
        time.sleep(0.04)
    invoice.amount += 1
    invoice.save()
    return [ctx.user.email, gettext("Yes"), str(invoice.amount)]
