"""The pages under ``PATH/account/``. ``with_mcp()`` serves them even if no URLconf has them."""

from django.urls import path

from mcp_app.pages.account import account
from mcp_app.pages.downloads import download

urlpatterns = [
    path("", account, name="account"),
    path("downloads/<link>/", download, name="download"),
]
