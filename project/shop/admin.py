from django.contrib import admin

from project.shop.models import Customer, Order, OrderLine, Product


class OwnRecordsAdmin(admin.ModelAdmin):
    def get_queryset(self, request):
        return super().get_queryset(request).visible_to(request.user)


@admin.register(Customer)
class CustomerAdmin(OwnRecordsAdmin):
    list_display = ["name", "city", "country", "rep"]
    list_filter = ["country", "rep"]
    search_fields = ["name", "city"]


@admin.register(Product)
class ProductAdmin(admin.ModelAdmin):
    list_display = ["sku", "name", "category", "price", "stock"]
    list_filter = ["category"]
    search_fields = ["sku", "name"]


class OrderLineInline(admin.TabularInline):
    model = OrderLine
    autocomplete_fields = ["product"]
    extra = 0
    can_delete = False

    def has_change_permission(self, request, obj=None):
        return False


@admin.register(Order)
class OrderAdmin(OwnRecordsAdmin):
    list_display = ["id", "customer", "status", "total", "placed_at"]
    list_filter = ["status"]
    search_fields = ["=id", "customer__name"]
    date_hierarchy = "placed_at"
    autocomplete_fields = ["customer"]
    readonly_fields = ["status", "total"]
    inlines = [OrderLineInline]
    actions = ["mark_paid", "mark_shipped"]

    @admin.action(description="Mark selected pending orders as paid", permissions=["change"])
    def mark_paid(self, request, queryset):
        count = queryset.filter(status=Order.Status.PENDING).update(status=Order.Status.PAID)
        self.message_user(request, f"Orders marked as paid: {count}.")

    @admin.action(description="Mark selected paid orders as shipped", permissions=["change"])
    def mark_shipped(self, request, queryset):
        count = queryset.filter(status=Order.Status.PAID).update(status=Order.Status.SHIPPED)
        self.message_user(request, f"Orders marked as shipped: {count}.")
