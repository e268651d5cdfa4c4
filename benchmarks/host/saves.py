"""Print the microseconds that ``save()`` takes on a model that mcp_app, if installed, exposes."""

import timeit

import django
from django.apps import apps
from django.core.management import call_command

from benchmarks.host import sample

if __name__ == "__main__":
    django.setup()
    call_command("migrate", run_syncdb=True, verbosity=0, skip_checks=False)
    order = apps.get_model("host.Order")(**sample.order(1))
    print(min(timeit.repeat(order.save, number=500, repeat=7)) / 500 * 1e6)
