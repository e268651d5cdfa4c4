from django.core.asgi import get_asgi_application

from mcp_app.asgi import with_mcp

application = with_mcp(get_asgi_application())
