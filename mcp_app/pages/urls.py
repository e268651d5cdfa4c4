"""The pages under ``PATH/account/``. ``with_mcp()`` serves them even if no URLconf has them."""

from django.urls import path

from mcp_app.pages.account import account
from mcp_app.pages.approvals import approval, approval_list
from mcp_app.pages.base import stylesheet
from mcp_app.pages.downloads import download

urlpatterns = [
    path("", account, name="account"),
    path("style.css", stylesheet),
    path("approvals/", approval_list, name="approvals"),
    path("approvals/<job_id>/", approval, name="approval"),
    path("downloads/<link>/", download, name="download"),
]
