"""django-helpdesk from PyPI, unchanged, on daphne, through the official client."""

import os
import re

import django
import httpx
import pytest

from tests.environments import environment
from tests.live import Project
from tests.views.live import OfficialClient, text

pytestmark = pytest.mark.services

APPS = ["django.contrib.sites", "django.contrib.humanize", "rest_framework", "helpdesk"]
SETTINGS = {
    "EMAIL_BACKEND": "django.core.mail.backends.dummy.EmailBackend",
    "HELPDESK_TEAMS_MODE_ENABLED": False,
    "LOGIN_URL": "/login/",
    "ROOT_URLCONF": "tests.views.helpdesk_urls",
    "SITE_ID": 1,
}
SEED = """
from helpdesk.models import Queue, Ticket
queue = Queue.objects.create(title="Facilities", slug="facilities")
Ticket.objects.create(queue=queue, title="Printer jams", description="Tray 2, daily.", priority=2)
"""
CHECKLIST = """
from django.utils.timezone import now
from helpdesk.models import Ticket
steps = Ticket.objects.get(pk=1).checklists.create(name="Steps")
steps.tasks.create(description="Order the part", position=1, completion_date=now())
"""


@pytest.fixture(scope="module")
def helpdesk(tmp_path_factory):
    python = environment("helpdesk", "django-helpdesk==2.6.1", f"django=={django.__version__}")
    (packages,) = python.parent.parent.glob("lib/*/site-packages")
    folder = tmp_path_factory.mktemp("helpdesk")
    project = Project(folder, apps=APPS, settings=SETTINGS | {"MEDIA_ROOT": str(folder)})
    project.env["PYTHONPATH"] += f"{os.pathsep}{packages}"
    with project:
        project.shell(SEED)
        project.server = project.serve("daphne")
        yield project


@pytest.fixture
def staff(helpdesk):
    return OfficialClient(helpdesk.server.url, helpdesk.token("root"))


def test_staff_list_and_open_tickets(staff):
    assert "Printer jams" in text(staff.call("helpdesk_dashboard"))
    page = text(staff.call("helpdesk_view", ticket_id=1))
    assert "Tray 2, daily." in page
    assert not re.search("Kanban Board|csrf|<script|function ?\\(", page)


def test_ticket_is_submitted_through_the_form_view(staff):
    invalid = staff.call("submit_ticket", queue="Facilities", submitter_email="nobody")
    assert invalid.is_error
    assert "title: This field is required" in text(invalid)
    assert "submitter_email: Enter a valid email address" in text(invalid)
    assert "Choices: 1 = Facilities" in text(invalid)
    file = {"filename": "log.txt", "content": "aGk="}
    valid = staff.call("submit_ticket", queue=1, title="Door sticks", body="B2", attachment=file)
    assert not valid.is_error, text(valid)
    number = int(valid.structured_content["redirect"].split("/")[-2])
    page = text(staff.call("helpdesk_view", ticket_id=number))
    assert "Door sticks" in page
    assert "log.txt" in page


def test_edit_keeps_what_is_omitted(staff):
    edited = staff.call("helpdesk_edit_post", ticket_id=1, submitter_email="it@example.com")
    assert not edited.is_error, text(edited)
    ticket = staff.call("helpdesk_ticket_detail", pk=1).structured_content
    assert ticket["submitter_email"] == "it@example.com"
    assert (ticket["description"], ticket["priority"]) == ("Tray 2, daily.", 2)


def test_rest_api(staff):
    assert "queue: This field is required" in text(staff.call("helpdesk_ticket_list_post"))
    ticket = {"queue": 1, "title": "No heat", "description": "Hall", "priority": 3}
    made = staff.call("helpdesk_ticket_list_post", **ticket)
    assert not made.is_error, text(made)
    staff.call("helpdesk_ticket_detail_patch", pk=made.structured_content["id"], priority=1)
    tickets = staff.call("helpdesk_ticket_list", page_size=10).structured_content["results"]
    assert ("No heat", 1) in [(ticket["title"], ticket["priority"]) for ticket in tickets]


def test_user_without_rights_is_refused_wherever_a_browser_is(helpdesk):
    clerk = OfficialClient(helpdesk.server.url, helpdesk.token("clerk"))
    with httpx.Client(base_url=helpdesk.server.base, trust_env=False) as browser:
        token = browser.get("/login/").cookies["csrftoken"]
        form = {"username": "clerk", "password": "clerk", "csrfmiddlewaretoken": token}
        assert "sessionid" in browser.post("/login/", data=form).cookies
        served = {}
        for url, tool, arguments in [
            ("/dashboard/", "dashboard", {}),
            ("/tickets/", "list", {}),
            ("/tickets/1/", "view", {"ticket_id": 1}),
            ("/tickets/1/edit/", "edit", {"ticket_id": 1}),
            ("/tickets/1/hold/", "hold", {"ticket_id": 1}),
            ("/tickets/submit/", "submit", {}),
            ("/reports/", "report_index", {}),
            ("/ignore/", "email_ignore", {}),
            ("/api/tickets/", "ticket_list", {}),
            ("/api/tickets/1/", "ticket_detail", {"pk": 1}),
            ("/api/user_tickets/", "user_tickets_list", {}),
        ]:
            served[url] = browser.get(url, headers={"Accept": "*/*"}).is_success
            assert clerk.call(f"helpdesk_{tool}", **arguments).is_error != served[url], url
    assert [url for url in served if served[url]] == ["/tickets/submit/", "/api/user_tickets/"]


def test_comment_changes_nothing_else(helpdesk, staff):
    helpdesk.shell(CHECKLIST)
    result = staff.call("helpdesk_update_post", ticket_id=1, inputs={"comment": "Part ordered."})
    assert not result.is_error, text(result)
    page = text(staff.call("helpdesk_view", ticket_id=1))
    assert "Part ordered." in page
    assert "[checklist-1: 1 (on)]" in page
    assert staff.call("helpdesk_ticket_detail", pk=1).structured_content["priority"] == 2
