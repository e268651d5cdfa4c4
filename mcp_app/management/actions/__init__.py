"""The actions of ``manage.py mcp``: one module each, named as it is typed."""
