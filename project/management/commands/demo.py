from io import StringIO

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import BaseCommand, call_command

from project import envfile

WELCOME = """
  MCP URL   {site}/mcp
  Token     {token}
  Admin     {site}/admin/  (log in as admin, password {password})
  Shop      {site}/  (as admin, or as rep, who sees only their own customers)

Paste this to connect Claude Code:

  claude mcp add --transport http shop {site}/mcp --header "Authorization: Bearer {token}"

For other clients: .venv/bin/python manage.py mcp config --help
For the rep's token: .venv/bin/python manage.py mcp token rep
"""


class Command(BaseCommand):
    help = "Migrate, fill an empty shop with sample data, and print how to connect."

    def add_arguments(self, parser):
        parser.add_argument("--port", type=int, default=8000, help="The port to print.")

    def handle(self, *args, port, **options):
        password = envfile.secret(settings.ENV_FILE, "DEMO_PASSWORD", strength=8)
        call_command("migrate", verbosity=0)
        call_command("seed", password=password, stdout=self.stdout)
        if not User.objects.get(username="admin").check_password(password):
            password = "unknown: set one with `manage.py changepassword admin`"

        token = StringIO()
        call_command("mcp", "token", "admin", stdout=token)
        site = settings.PUBLIC_URL.rstrip("/").removesuffix("/mcp") or f"http://127.0.0.1:{port}"
        self.stdout.write(
            WELCOME.format(site=site, token=token.getvalue().strip(), password=password)
        )
        if settings.CELERY_BROKER_URL:
            self.stdout.write("Jobs wait for a worker: .venv/bin/celery -A project worker")
