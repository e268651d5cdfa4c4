from django import forms

from tests.views.depot.models import Item, Parcel

ItemFormSet = forms.inlineformset_factory(Parcel, Item, fields=["name"])


class ParcelForm(forms.ModelForm):
    class Meta:
        model = Parcel
        fields = "__all__"


class ClaimForm(forms.Form):
    amount = forms.DecimalField(min_value=1, help_text="In euros")
    reason = forms.ChoiceField(choices=[("lost", "Lost"), ("dmg", "Damaged")])
    urgent = forms.BooleanField(required=False)

    def clean(self):
        if self.cleaned_data.get("amount", 0) > 500:
            raise forms.ValidationError("Large claims go by post.")


class NoteForm(forms.Form):
    note = forms.CharField(required=False)
    insured = forms.BooleanField(required=False)
