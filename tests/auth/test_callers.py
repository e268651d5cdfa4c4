"""Learning who calls: it is cheap, and gives what Django's own way gives."""

import random
from datetime import timedelta

import pytest
from django.contrib.auth.backends import BaseBackend, ModelBackend
from django.contrib.auth.models import Group, Permission, User
from django.db import connection
from django.utils import timezone

from mcp_app import Context, ProtocolError, auth
from mcp_app.auth import tokens
from mcp_app.exceptions import Refusal
from mcp_app.models import AuditEntry, Token
from mcp_app.runtime import mode, permissions, scheduler
from mcp_app.runtime.request import Caller, MCPRequest
from mcp_app.runtime.tenants import Tenant
from mcp_app.testing import Client

MODEL_BACKEND = "django.contrib.auth.backends.ModelBackend"


class Suspending(ModelBackend):
    def user_can_authenticate(self, user):
        return super().user_can_authenticate(user) and user.last_name != "suspended"


class Inheriting(ModelBackend):
    pass


class Granting(BaseBackend):
    def has_perm(self, user_obj, perm, obj=None):
        return perm.endswith("_group")


class Withholding(ModelBackend):
    def get_group_permissions(self, user_obj, obj=None):
        return set()


def paths(*backends):
    return [b if isinstance(b, str) else f"{__name__}.{b.__name__}" for b in backends]


def sign_in(server, secret):
    request = MCPRequest.local("/mcp", headers={"authorization": f"Bearer {secret}"})
    request.caller = auth.authenticate(server, request)
    return request


def works(client):
    try:
        return client.request("server/discover") is not None
    except ProtocolError as error:
        assert error.code == 401
        return False


@pytest.fixture
def crowd(db):
    """Users with any groups, permissions and flags, and their secrets."""
    chance, granted = random.Random(1), list(Permission.objects.order_by("pk")[:12])
    groups = [Group.objects.create(name=number) for number in range(4)]
    for group in groups:
        group.permissions.set(chance.sample(granted, chance.randrange(5)))
    crowd = {}
    for number in range(20):
        user = User.objects.create(username=number, is_superuser=number == 7)
        user.groups.set(chance.sample(groups, chance.randrange(4)))
        user.user_permissions.set(chance.sample(granted, chance.randrange(3)))
        limits = {"read_only": bool(number % 2), "components": ["tool:a"] * (number % 3)}
        expiry = timezone.now() + timedelta(days=1) if number % 4 else None
        crowd[user.pk] = Token.objects.issue(user, expires_at=expiry, **limits)[1]
    return crowd


@pytest.mark.parametrize(
    "backends", [[MODEL_BACKEND], [Inheriting, Granting], [Granting, MODEL_BACKEND], [Withholding]]
)
def test_permissions_are_those_that_django_gives(server, crowd, settings, backends):
    settings.AUTHENTICATION_BACKENDS = paths(*backends)
    names = permissions.spell(Permission.objects.values_list("content_type__app_label", "codename"))
    for key, secret in crowd.items():
        request, user = sign_in(server, secret), User.objects.get(pk=key)
        assert set(filter(request.has_perm, names)) == set(filter(user.has_perm, names))


def test_one_query_reads_what_several_do(crowd):
    def fields(row, names):
        return [getattr(row, name) for name in names] + [row._state.db, row._state.adding]

    def seen(token, held):
        user = fields(held.user, tokens.columns_of(User))
        return fields(token, tokens.COLUMNS), user, sorted(held.group_keys), held.granted

    for key in Token.objects.values_list("pk", flat=True):
        where = "pk", key, "default"
        assert seen(*tokens.read_at_once(*where)) == seen(*tokens.read_in_turn(*where))


@pytest.mark.not_serving
def test_a_stranger_costs_a_serving_process_one_query(
    server, db, monkeypatch, django_assert_num_queries
):
    group = Group.objects.create(name="Sales")
    group.permissions.add(Permission.objects.get(codename="view_group"))
    group.user_set.set([User.objects.create(username=name) for name in "ab"])
    first, second = (Token.objects.issue(user)[1] for user in User.objects.all())
    monkeypatch.setattr(scheduler.slow, "add", lambda *arguments: None)
    monkeypatch.setattr(permissions, "of_groups", type(permissions.of_groups)(60))
    mode.begin()
    sign_in(server, first).has_perm("auth.view_group")
    with django_assert_num_queries(1):
        request = sign_in(server, second)
        assert request.has_perm("auth.view_group")
        assert not request.has_perm("auth.add_group")


@pytest.mark.parametrize(
    ("backends", "is_let_in"),
    [([Suspending], False), ([Inheriting, Suspending], False), ([Suspending, MODEL_BACKEND], True)],
)
def test_a_backend_can_suspend_a_user(server, user, settings, backends, is_let_in):
    settings.AUTHENTICATION_BACKENDS = paths(*backends)
    secret = Token.objects.issue(user)[1]
    clients = Client(token=secret, server=server), Client(user, server=server)
    caller = sign_in(server, secret).caller
    assert all(map(works, clients))
    User.objects.update(last_name="suspended")
    assert [*map(works, clients), not caller.is_withdrawn()] == [is_let_in] * 3


def test_saving_the_user_undoes_nothing_that_changed_since_their_last_call(server, user):
    @server.tool
    def rename(name: str, ctx: Context):
        ctx.user.first_name = name
        ctx.user.save()

    client = Client(token=Token.objects.issue(user)[1], server=server)
    client.call("rename", name="First")
    User.objects.update(email="new@example.com")
    client.call("rename", name="Second")
    assert User.objects.values_list("first_name", "email").get() == ("Second", "new@example.com")


@pytest.mark.parametrize(
    ("change", "detail"),
    [
        (lambda: Token.objects.get().revoke(), "The token is revoked."),
        (lambda: Token.objects.update(expires_at=timezone.now()), "The token has expired."),
        (lambda: User.objects.update(is_active=False), "The user may not sign in."),
    ],
)
def test_the_log_names_a_token_that_is_no_longer_good(server, user, change, detail):
    token, secret = Token.objects.issue(user, name="Laptop")
    change()
    assert not works(Client(token=secret, server=server))
    entry = AuditEntry.objects.values_list("username", "credential", "outcome", "detail").get()
    assert entry == ("clerk", f"token:{token.pk} Laptop", "refused", detail)


def test_calls_over_the_rate_limit_share_an_entry_that_counts_them(server, db, configure):
    configure(RATE_LIMIT="2/hour")
    client = Client(User.objects.create(pk=987654, username="eager"), server=server)
    for _ in range(2):
        client.request("server/discover")
    for _ in range(5):
        with pytest.raises(ProtocolError, match="Too many"):
            client.request("server/discover")
    entry = AuditEntry.objects.get()
    assert (entry.username, entry.outcome, entry.count) == ("eager", "limited", 5)


def test_a_caller_that_an_authenticator_keeps_is_of_each_requests_tenant(server, user):
    with Tenant(name="east").enter():
        kept = Caller(user=user)
    server.authenticators = [lambda request: kept]
    with Tenant(name="west").enter():
        assert sign_in(server, "any").caller.tenant.name == "west"


def test_a_revoked_token_is_logged_in_its_own_tenant_before_one_is_chosen(server, user):
    token, secret = Token.objects.issue(user, tenant="east")
    token.revoke()
    with pytest.raises(Refusal):
        sign_in(server, secret)
    assert AuditEntry.everyones.get().tenant == "east"


def test_a_token_whose_user_went_without_a_cascade_breaks_no_page(admin_client, server):
    token, _ = Token.objects.issue(User.objects.create(username="gone"))
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM auth_user WHERE username = 'gone'")
    assert "User deleted" in admin_client.get("/admin/mcp_app/token/?state=inactive").text
    assert "been deleted" in admin_client.get(f"/admin/mcp_app/viewas/?token={token.pk}").text
    assert admin_client.get(f"/admin/mcp_app/token/{token.pk}/change/").status_code == 200
