import os

from django.contrib.staticfiles.handlers import ASGIStaticFilesHandler
from django.core.asgi import get_asgi_application

from mcp_app.asgi import with_mcp

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "project.settings")

# Django serves the static files itself, so that the demo needs no web server in front.
application = with_mcp(ASGIStaticFilesHandler(get_asgi_application()))
