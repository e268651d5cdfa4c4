from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application

from mcp_app.asgi import with_mcp

asgi = with_mcp(get_asgi_application())
wsgi = get_wsgi_application()
