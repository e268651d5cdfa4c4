"""Issuing a token from a form, in the admin and on a user's own page."""

import secrets
from datetime import datetime, time, timedelta
from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from mcp_app.inputs.dates import read_date
from mcp_app.models import Receipt, Token
from mcp_app.runtime.transactions import writing

DOUBLE_CLICK = timedelta(seconds=5)
LIMITS = ["name", "read_only", "expires_at", "components"]


class DayField(forms.DateField):
    def to_python(self, value: Any) -> Any:
        text = str(value or "").strip().casefold()
        for days, word in enumerate(("today", "tomorrow")):
            if text in (word, gettext(word)):
                now = timezone.now()
                today = timezone.localdate(now) if timezone.is_aware(now) else now.date()
                return today + timedelta(days=days)
        try:
            return super().to_python(value)
        except forms.ValidationError:
            try:
                return super().to_python(read_date(text))
            except ValueError as error:
                raise forms.ValidationError(str(error)) from None


class ExpiryField(forms.SplitDateTimeField):
    """A day with no time lasts to its end: the admin's "Tomorrow" fills in only the day."""

    def __init__(self, **options: Any):
        super().__init__(**options)
        self.fields = (DayField(required=False), self.fields[1])

    def compress(self, data_list: Any) -> datetime | None:
        if not data_list:
            return None
        day, clock = data_list
        return super().compress((day, clock or time(23, 59, 59)))


class TokenForm(forms.ModelForm):  # type: ignore[type-arg]
    # Each copy of the form makes one token, however often it is sent.
    copy = forms.CharField(widget=forms.HiddenInput, initial=secrets.token_urlsafe, required=False)

    class Meta:
        model = Token
        fields = ["name", "read_only", "expires_at"]
        field_classes = {"expires_at": ExpiryField}
        help_texts = {
            "name": _("What it is for, such as “Cursor on my laptop”."),
            "read_only": _("It cannot use anything that may write."),
            "expires_at": _("With no time, it lasts that whole day. With no date, until revoked."),
        }

    def clean_expires_at(self) -> datetime | None:
        moment: datetime | None = self.cleaned_data["expires_at"]
        if moment and self.instance.pk is None and moment <= timezone.now():
            raise forms.ValidationError(_("This is in the past, so the token would never work."))
        return moment

    def issue(self, request: HttpRequest, user: Any) -> tuple[Token, str]:
        """Return the token and its secret, or raise ``AlreadyIssued``."""
        token: Token = self.instance
        token.user_id = user.pk  # The user may be in a tenant's database.
        # Made from the form, since a browser shows only the answer to a double click's second half.
        seed = f"{request.user.pk} {self.cleaned_data['copy'] or secrets.token_urlsafe()}"
        secret = token.make_secret(salted_hmac(__name__, seed, algorithm="sha256").digest())
        with writing(Token):
            is_first = Receipt.objects.get_or_create(pk=token.digest[:32])[1]
            earlier = Token.objects.filter(digest=token.digest).first()
            if is_first and earlier is None:
                token.save()
                return token, secret
        is_double_click = (
            earlier is not None
            and timezone.now() - earlier.created_at < DOUBLE_CLICK
            and all(getattr(earlier, n) == getattr(token, n) for n in [*LIMITS, "revoked_at"])
            and earlier.user_id == user.pk
        )
        raise AlreadyIssued(earlier, secret if is_double_click else "")


class AlreadyIssued(Exception):
    """The form was sent before. Its token may have been deleted since."""

    def __init__(self, token: Token | None, secret: str):
        self.token, self.secret = token, secret
