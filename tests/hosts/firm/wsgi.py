from django.core.wsgi import get_wsgi_application

from mcp_app.wsgi import with_mcp

application = with_mcp(get_wsgi_application())
