"""django-helpdesk, with its REST API."""

from django.apps import apps
from django.core.files.base import ContentFile
from django.urls import include, path

APPS = ["django.contrib.sites", "django.contrib.humanize", "rest_framework", "helpdesk"]
SETTINGS = {"HELPDESK_TEAMS_MODE_ENABLED": False, "LOGIN_URL": "/login/"}
NEEDS_MIGRATIONS = True  # They hold its mail templates.
URL_VALUES = {
    "query": "e30=",
    "report": "queuemonth",
    "type_": "preset",
    "user_name": "root",
    "queue_slug": "desk",
}
# What a page's own script adds to its form.
SCRIPTS = {"helpdesk:edit_checklist_template": {"task_list": '["Look"]'}}


def get_urls():
    return [path("", include("helpdesk.urls"))]


def includes(name):
    return name.startswith("helpdesk:")


def seed(root):
    def make(name, /, **values):
        return apps.get_model("helpdesk", name).objects.create(**values)

    queue = make("Queue", title="Desk", slug="desk", allow_public_submission=True)
    make("Queue", title="Yard", slug="yard", new_ticket_cc="yard@example.com")
    details = {"queue": queue, "submitter_email": "bo@example.com", "priority": 2}
    ticket = make("Ticket", title="Printer jams", description="Tray 2", assigned_to=root, **details)
    other = make("Ticket", title="Door sticks", description="Hall", **details)
    make("Ticket", title="No heat", description="Attic", **details)
    followup = make("FollowUp", ticket=ticket, title="Looked", comment="Dusty", user=root)
    make("FollowUpAttachment", followup=followup, file=ContentFile(b"Log", "log.txt"))
    make("TicketCC", ticket=ticket, email="cy@example.com")
    make("TicketDependency", ticket=ticket, depends_on=other)
    make("Checklist", ticket=ticket, name="Steps").tasks.create(description="Order", position=1)
    make("ChecklistTemplate", name="Usual", task_list=["Look"])
    make("IgnoreEmail", name="Robots", email_address="*@robots.example.com")
    make("PreSetReply", name="Thanks", body="Thank you.")
    make("SavedSearch", user=root, title="Mine", query="e30=")
