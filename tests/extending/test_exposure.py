import io

import pytest
from django.contrib.auth.models import Group, User
from django.core.management import CommandError, call_command

from mcp_app import Server
from mcp_app.core.registry import served


def mine(request):
    return User.objects.filter(pk=request.user.pk)


def declare(fields=("id", "username"), permission="auth.view_group", anonymous=False, **options):
    server = Server("exposed", path="/exposed", allow_anonymous=anonymous)
    server.model(User, fields=fields, **{"get_queryset": mine, **options})
    server.tool(lambda name: name, name="echo", permission=permission, read_only=True)
    return server


def exposure(*arguments):
    output = io.StringIO()
    call_command("mcp", "exposure", "--server", "exposed", *arguments, stdout=output)
    return output.getvalue()


@pytest.fixture
def accepted(tmp_path):
    declare()
    (file := tmp_path / "exposure.txt").write_text(exposure(), "utf-8-sig", newline="\r\n")
    yield str(file)
    del served["exposed"]


def test_the_same_or_less_passes_without_a_database(accepted):
    assert "exposed tool:echo is declared for any user with auth.view_group\n" in exposure()
    assert exposure("--check", accepted) == ""
    declare(fields=["id"])
    assert exposure("--check", accepted) == ""


@pytest.mark.parametrize(
    ("widen", "line"),
    [
        (lambda: declare(fields=["id", "email"]), "model:auth.user shows email"),
        (lambda: declare(fields="__all__"), "model:auth.user shows last_login"),
        (lambda: declare(permission=None), "tool:echo is declared for any user\n"),
        (lambda: declare(anonymous=True), "tool:echo is declared for anyone"),
        (lambda: declare(get_queryset=lambda request: User.objects.all()), "get_queryset is"),
        (lambda: declare(operations=["delete"]), "operation:auth.user.delete may write"),
        (lambda: declare().model(Group, fields=["name"]), "model:auth.group shows name"),
    ],
)
def test_anything_wider_fails_and_is_named(accepted, widen, line):
    widen()
    with pytest.raises(CommandError, match=line):
        exposure("--check", accepted)


def test_one_users_reach(accepted, user, grant):
    assert exposure("--user", "clerk").strip() == ""
    grant(user, "auth.view_user")
    lines = exposure("--user", "clerk").splitlines()
    assert "exposed model:auth.user shows username" in lines
    assert not any("echo" in line for line in lines)
