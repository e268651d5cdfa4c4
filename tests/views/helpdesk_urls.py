"""All that a project adds to django-helpdesk."""

from django.contrib import admin
from django.urls import include, path
from helpdesk.forms import TicketForm

from mcp_app import mcp

urlpatterns = [path("admin/", admin.site.urls), path("", include("helpdesk.urls"))]

mcp.view("helpdesk:submit", method="POST", form=TicketForm, name="submit_ticket")
mcp.views("helpdesk", methods=["GET", "POST", "PATCH"], enabled=True)
