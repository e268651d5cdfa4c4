from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application

from mcp_app.asgi import with_mcp
from mcp_app.wsgi import with_mcp as wrap_wsgi

asgi = with_mcp(get_asgi_application())
wsgi = get_wsgi_application()
wrapped_wsgi = wrap_wsgi(wsgi)
