from channels.generic.websocket import WebsocketConsumer
from channels.routing import ProtocolTypeRouter, URLRouter
from django.core.asgi import get_asgi_application
from django.urls import path

from mcp_app.asgi import with_mcp


class Echo(WebsocketConsumer):
    def receive(self, text_data):
        self.send(text_data)


routes = {"http": get_asgi_application(), "websocket": URLRouter([path("echo", Echo.as_asgi())])}
application = with_mcp(ProtocolTypeRouter(routes))
