from tests.management.sites import Site

FILES = {
    "till/models.py": """
from django.db import models

class Sale(models.Model):
    seller = models.ForeignKey("auth.User", models.CASCADE)

    @property
    def margin(self):
        return 1 / 0

class Drawer(models.Model):
    pass
""",
    "till/mcp.py": """
from mcp_app import mcp
from till.models import Drawer, Sale

own = lambda request: Sale.objects.filter(seller=request.user)
mcp.model(Sale, fields=["id", "margin"], get_queryset=own)
mcp.model(Drawer, fields=["id"], get_queryset=lambda request: request.till, enabled=False)
""",
}


def test_it_names_the_model_and_the_field_that_fail(tmp_path):
    site = Site(tmp_path, 'INSTALLED_APPS += ["till"]', files=FILES)
    site.manage("migrate", "--run-syncdb")
    before_any_user = site.manage("mcp", "doctor")
    site.manage("shell", "-c", "Sale.objects.create(seller=User.objects.create_user('ann'))")

    done = site.run("mcp", "doctor", "--user", "Ann")

    assert "Read 1 of 2, as far as a superuser sees rows" in before_any_user
    assert "FAILED  till.sale.margin: ZeroDivisionError" in done.stdout
    assert "advice  till.drawer: AttributeError" in done.stdout
    assert done.returncode == 1 and "1 to fix" in done.stderr
