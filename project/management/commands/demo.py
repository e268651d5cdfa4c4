from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import BaseCommand, call_command

from mcp_app import mcp
from mcp_app.core.addresses import client_setup, site_url
from mcp_app.models import Token
from project import envfile

WELCOME = """
See it work, with no LLM:

  {site}/tour/#admin={token}&rep={rep_token}

  MCP URL   {url}
  Token     {token}
  Admin     {site}/admin/  (log in as admin, password {password})
  Shop      {site}/  (as admin, or as rep, who sees only their own customers)

Paste this to connect Claude Code:

  {setup}

For other clients: .venv/bin/python manage.py mcp config --help
"""


class Command(BaseCommand):
    help = "Migrate, fill an empty shop with sample data, and print how to connect."

    def add_arguments(self, parser):
        parser.add_argument("--port", type=int, default=8000, help="The port to print.")

    def handle(self, *args, port, **options):
        password = envfile.secret(settings.GENERATED_FILE, "DEMO_PASSWORD", strength=8)
        call_command("migrate", verbosity=0)
        call_command("seed", password=password, stdout=self.stdout)
        admin = User.objects.get(username="admin")
        if not admin.check_password(password):
            password = "unknown: set one with `manage.py changepassword admin`"

        _, token = Token.objects.issue(admin, name="make demo")
        _, rep_token = Token.objects.issue(User.objects.get(username="rep"), name="make demo")
        site = site_url() if settings.PUBLIC_URL else f"http://127.0.0.1:{port}"
        url = site + mcp.path
        setup = client_setup("claude-code", mcp, url, token)
        secrets = {"token": token, "rep_token": rep_token, "password": password}
        self.stdout.write(WELCOME.format(site=site, url=url, setup=setup, **secrets))
        if settings.CELERY_BROKER_URL:
            self.stdout.write("Jobs wait for a worker: .venv/bin/celery -A project worker")
