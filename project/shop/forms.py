from django import forms
from django.db import transaction

from project.shop.models import Customer, Order, Product


class OrderForm(forms.Form):
    customer = forms.ModelChoiceField(Customer.objects.all())
    product = forms.ModelChoiceField(Product.objects.all())
    quantity = forms.IntegerField(min_value=1, max_value=500)
    note = forms.CharField(required=False, max_length=500, help_text="For the warehouse.")

    def clean(self):
        product, quantity = self.cleaned_data.get("product"), self.cleaned_data.get("quantity")
        if product and quantity and quantity > product.stock:
            self.add_error("quantity", f"Only {product.stock} are in stock.")

    @transaction.atomic
    def save(self):
        data = self.cleaned_data
        order = Order.objects.create(customer=data["customer"], note=data["note"])
        order.lines.create(
            product=data["product"], quantity=data["quantity"], unit_price=data["product"].price
        )
        order.update_total()
        return order


class RefundForm(forms.Form):
    reason = forms.ChoiceField(
        choices=[("damaged", "Damaged"), ("late", "Late"), ("wrong", "Wrong goods")]
    )
    comment = forms.CharField(required=False, max_length=500, help_text="Kept on the order.")
