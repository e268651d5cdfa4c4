"""Create the tables and rows, and print each user's token for the installed MCP package."""

import django
from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import transaction

from benchmarks.host import sample


def fill(count):
    User, Group, Permission = map(apps.get_model, ["auth.User", "auth.Group", "auth.Permission"])
    Order, Membership = map(apps.get_model, ["host.Order", "host.Membership"])
    users = User.objects.bulk_create(User(username=f"caller{n or ''}") for n in range(count))
    group = Group.objects.create(name="Sales")
    group.permissions.add(Permission.objects.get(codename="view_order"))
    group.user_set.set(users)
    Membership.objects.bulk_create(
        Membership(user=user, tenant=tenant, team=tenant)
        for user in users
        for tenant in sample.TENANTS.values()
    )
    Order.objects.bulk_create(Order(**sample.order(n + 1)) for n in range(sample.COUNT))
    if settings.BENCH_DEPLOYED:  # It would come first in a list that ignored the scope.
        Order.objects.create(**sample.order(-1), team=2)


def issue(user):
    if apps.is_installed("mcp_app"):
        return apps.get_model("mcp_app.Token").objects.issue(user)[1]
    from django_mcpz.bearer_tokens.models import Token

    return Token.create(name="benchmark", user=user)[1]


def main():
    django.setup()
    call_command("migrate", "auth", verbosity=0)  # Unmigrated tables refer to its users.
    call_command("migrate", run_syncdb=True, verbosity=0)
    users = apps.get_model("auth.User").objects
    with transaction.atomic():
        if not users.exists():
            fill(sample.USERS if settings.BENCH_DEPLOYED else 1)
        print(*map(issue, users.all()), sep="\n")


if __name__ == "__main__":
    main()
