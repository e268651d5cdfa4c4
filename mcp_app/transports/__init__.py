"""Bytes in and bytes out: Streamable HTTP on ASGI and WSGI, the old HTTP+SSE, and stdio."""
