from dataclasses import dataclass
from datetime import timedelta

import pytest
from django.contrib.auth.models import Permission
from django.utils import timezone

from mcp_app import Result, Server
from mcp_app.core.components import Tool
from mcp_app.core.downloads import offer_file
from mcp_app.models import AuditEntry, Switch, Token
from mcp_app.models.downloads import Download
from mcp_app.testing import Client

pytestmark = pytest.mark.django_db

PAGE = b"<script>alert(1)</script>"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Report(Tool):
    def run(self, call):
        return Result.from_data(offer_file(call, 'Bücher "1"\r\n.html', PAGE, "text/html"))


server = Server("reports")
server.add(Report(name="report", read_only=True, permission="auth.view_group"))


@pytest.fixture
def user(django_user_model):
    user = django_user_model.objects.create_user("ann")
    user.user_permissions.add(Permission.objects.get(codename="view_group"))
    return user


@pytest.fixture
def url(user):
    secret = Token.objects.issue(user, read_only=True)[1]
    return Client(token=secret, server=server).call("report").data["url"]


def test_a_link_gives_its_file_as_a_download_and_is_audited(client, url):
    response = client.get(url)

    assert response.getvalue() == PAGE
    assert response["Content-Disposition"].startswith("attachment; filename*=utf-8''B%C3%BCcher")
    assert response["Content-Security-Policy"] == "sandbox"
    assert "no-store" in response["Cache-Control"]
    entry = AuditEntry.objects.get(client="Download link")
    assert (entry.username, entry.component, entry.outcome) == ("ann", "tool:report", "ok")
    assert url.split("/")[-2] not in str(Download.objects.values().get())


def deactivate(user):
    user.is_active = False
    user.save()


@pytest.mark.parametrize(
    "withdraw",
    [
        deactivate,
        lambda user: user.delete(),
        lambda user: user.user_permissions.clear(),
        lambda user: Token.objects.update(revoked_at=timezone.now()),
        lambda user: Switch.objects.create(server="reports", key="tool:report", enabled=False),
        lambda user: Download.objects.update(expires_at=timezone.now() - timedelta(seconds=1)),
    ],
)
def test_a_link_dies_with_what_allowed_it(client, user, url, withdraw):
    assert client.get(url).status_code == 200
    withdraw(user)

    response = client.get(url)

    assert response.status_code == 404
    assert "no longer works" in response.text


@pytest.mark.parametrize("ending", ["x/", ".x/", ".x:y:z/", "%00/", "é/"])
def test_a_changed_link_leads_nowhere(client, url, ending):
    assert client.get(url[:-1] + ending).status_code == 404


def test_a_file_too_large_for_one_statement_comes_back_whole(client, user, monkeypatch):
    content = b"".join(bytes([number]) * 2**20 for number in range(18))
    monkeypatch.setitem(globals(), "PAGE", content)
    secret = Token.objects.issue(user)[1]
    url = Client(token=secret, server=server).call("report").data["url"]
    assert client.get(url).getvalue() == content
