"""Fill the tables to the scale given, and print a superuser's token and browser session."""

import sys

import django
from django.apps import apps
from django.core.management import call_command
from django.test import Client


def main(scale):
    django.setup()
    call_command("migrate", run_syncdb=True, verbosity=0)
    labels = "wide.Tag wide.Invoice wide.Line auth.User mcp_app.Token"
    Tag, Invoice, Line, User, Token = map(apps.get_model, labels.split())
    tags = Tag.objects.bulk_create(Tag() for _ in range(50 * scale))
    invoices = Invoice.objects.bulk_create(Invoice(note="new") for _ in range(400 * scale))
    invoices[0].tags.set(tags)
    Line.objects.bulk_create(
        Line(invoice=invoice, quantity=quantity, price="2.50")
        for invoice in invoices
        for quantity in range(1, 6)
    )
    user = User.objects.create_superuser("root")
    browser = Client()
    browser.force_login(user)
    secrets = [Token.objects.issue(user)[1] for _ in range(10 * scale)]
    print(secrets[0], browser.session.session_key)


if __name__ == "__main__":
    main(int(sys.argv[1]))
