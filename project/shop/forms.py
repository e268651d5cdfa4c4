from uuid import uuid4

from django import forms
from django.db import transaction

from project.shop.models import Customer, Order, Product


class OrderForm(forms.Form):
    customer = forms.ModelChoiceField(Customer.objects.all())
    product = forms.ModelChoiceField(Product.objects.all())
    quantity = forms.IntegerField(min_value=1, max_value=500)
    note = forms.CharField(required=False, max_length=500, help_text="For the warehouse.")
    key = forms.UUIDField(required=False, initial=uuid4, widget=forms.HiddenInput)

    @transaction.atomic
    def save(self):
        data = self.cleaned_data
        order, is_new = Order.objects.get_or_create(
            form_key=data["key"] or uuid4(),
            defaults={"customer": data["customer"], "note": data["note"]},
        )
        wanted = {"product": data["product"], "quantity": data["quantity"]}
        if is_new:
            order.lines.create(**wanted)
        elif order.customer != data["customer"] or not order.lines.filter(**wanted).exists():
            raise forms.ValidationError("This form has placed an order already. Open a new one.")
        return order


class RefundForm(forms.Form):
    reason = forms.ChoiceField(
        choices=[("damaged", "Damaged"), ("late", "Late"), ("wrong", "Wrong goods")]
    )
    comment = forms.CharField(required=False, max_length=500, help_text="Kept on the order.")
