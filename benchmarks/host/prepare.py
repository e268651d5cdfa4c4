"""Create the tables and rows, and print a token of the MCP package that is installed."""

import django
from django.apps import apps
from django.core.management import call_command

from benchmarks.host import sample


def main():
    django.setup()
    call_command("migrate", run_syncdb=True, verbosity=0)
    Order, User, Permission = map(apps.get_model, ["host.Order", "auth.User", "auth.Permission"])
    user, created = User.objects.get_or_create(username="caller")
    if created:
        user.user_permissions.add(Permission.objects.get(codename="view_order"))
        Order.objects.bulk_create(Order(**sample.order(n + 1)) for n in range(sample.COUNT))
    if apps.is_installed("mcp_app"):
        call_command("mcp", "token", "caller")
    else:
        from django_mcpz.bearer_tokens.models import Token

        print(Token.create(name="benchmark", user=user)[1])


if __name__ == "__main__":
    main()
