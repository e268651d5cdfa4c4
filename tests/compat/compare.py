"""Ask the data tools about each package's model, and compare with the project's own instances.

Prints, as JSON, each package's verdict for each question: "yes", "refused: ..." or "WRONG: ...".
"""

import json
import sys
from collections import Counter
from functools import partial

import django
from django.contrib.postgres.operations import HStoreExtension
from django.core.management import call_command
from django.db import connection
from django.test import RequestFactory
from django.utils import translation


class Refused(Exception):
    pass


def text(value):
    return json.dumps(value, sort_keys=True)


class Comparison:
    """Each question returns what we answered, and what the instances say."""

    def __init__(self, package, client, instances):
        self.package, self.client, self.instances = package, client, instances
        self.name = package.model._meta.model_name
        self.spelled = {row.pk: package.spell(row.value) for row in instances}
        self.first = self.spelled[min(self.spelled)]
        self.alike = sorted(pk for pk, value in self.spelled.items() if value == self.first)

    def ask(self, tool="query_records", **arguments):
        if tool != "query_sql":
            arguments.setdefault("model", f"zoo.{self.name}")
        result = self.client.call(tool, arguments)
        if result.is_error:
            assert "failed on the server" not in result.text, result.text
            raise Refused(result.text)
        return result.data["rows"]

    def value_in(self, row):
        """An amount of money comes with its currency beside it."""
        return (
            f"{row['value']} {row['value_currency']}" if "value_currency" in row else row["value"]
        )

    def keys(self, **arguments):
        return [row["id"] for row in self.ask(fields=["id"], **arguments)]

    def read(self):
        return {row["id"]: self.value_in(row) for row in self.ask()}, self.spelled

    def count(self):
        return self.ask("aggregate_records"), [{"count": len(self.instances)}]

    def related(self):
        fields = [f"{self.name}_rows__id", f"{self.name}_rows__value"]
        owners = self.ask(model="zoo.owner", fields=fields)
        nested = [row for owner in owners for row in owner[f"{self.name}_rows"]]
        return {row["id"]: self.value_in(row) for row in nested}, self.spelled

    def filter(self):
        is_tags = getattr(self.instances[0].value, "through", None)
        value = self.first[0] if is_tags else self.first
        owners = {row.owner_id for row in self.instances if row.pk in self.alike}
        test = {"value": value}
        if hasattr(self.package.model, "value_currency"):
            test["value"], test["value_currency"] = value.split()
        across = {f"{self.name}_rows__{name}": each for name, each in test.items()}
        found = [
            self.keys(filter=test),
            self.keys(filter={"not": test}),
            self.keys(model="zoo.owner", filter=across),
        ]
        right = [self.alike, self.spelled.keys() - self.alike, owners]
        return list(map(sorted, found)), list(map(sorted, right))

    def order(self):
        found, rank = self.keys(order_by=["value", "id"]), self.package.rank or self.package.spell
        return found, [
            row.pk for row in sorted(self.instances, key=lambda r: (rank(r.value), r.pk))
        ]

    def group(self):
        groups = self.ask("aggregate_records", group_by=["value"])
        is_tags = getattr(self.instances[0].value, "through", None)
        values = [value[0] if is_tags else value for value in self.spelled.values()]
        right = sorted(Counter(map(text, values)).items())
        return sorted((text(self.value_in(group)), group["count"]) for group in groups), right

    def sum(self):
        (row,) = self.ask("aggregate_records", metrics={"sum": "sum(value)"})
        return row["sum"], sum(row.value for row in self.instances)

    def sql(self):
        table = self.package.model._meta.db_table
        has_currency = hasattr(self.package.model, "value_currency")
        names = ["id", "value", *["value_currency"] * has_currency]
        rows = self.ask("query_sql", sql=f"SELECT {', '.join(names)} FROM {table}")
        found = {row[0]: self.value_in(dict(zip(names, row, strict=True))) for row in rows}
        return found, self.spelled

    def verdict(self, question):
        try:
            found, right = getattr(self, question)()
        except Refused as refusal:
            return f"refused: {refusal}"
        except Exception as error:  # Also where we answered what Python cannot: euros plus yen.
            return f"WRONG: {error!r}"
        return "yes" if found == right else f"WRONG: {found}, and not {right}"


QUESTIONS = ("read", "count", "related", "filter", "order", "group", "sum", "sql")


def main(wanted):
    django.setup()
    from django.contrib.auth.models import Permission, User
    from taggit.models import Tag

    from mcp_app import mcp
    from mcp_app.testing import Client
    from tests.compat.packages import PACKAGES
    from tests.compat.zoo import models as m

    if connection.vendor == "postgresql":
        with connection.schema_editor() as editor:
            HStoreExtension().database_forwards("zoo", editor, None, None)
    call_command("migrate", run_syncdb=True, verbosity=0)
    m.Site.objects.bulk_create([m.Site(pk=1), m.Site(pk=2)])
    owners = m.Owner.objects.bulk_create(m.Owner(pk=pk) for pk in (1, 2, 3, 4, 5))
    user = User.objects.create_user("clerk")
    views = Permission.objects.filter(codename__startswith="view_")
    user.user_permissions.set(views.exclude(codename__in=["view_guarded", "view_ruled"]))
    packages = {name: package for name, package in PACKAGES.items() if wanted in name}
    relations = [f"{package.model._meta.model_name}_rows" for package in packages.values()]
    mcp.model(m.Owner, fields=["id", *relations])
    mcp.model(Tag, fields=["id", "name"])
    for package in packages.values():
        package.fill(owners, user)
        mcp.model(package.model, fields=["id", "value"], **package.options)

    def instances(package, request):
        rows = package.options.get("get_queryset", lambda _: package.model._default_manager.all())
        with translation.override("de"):
            comparison = Comparison(package, client, list(rows(request)))
            assert len(comparison.instances) == len(package.values)
            return {question: comparison.verdict(question) for question in QUESTIONS}

    client = Client(user, headers={"Accept-Language": "de"})
    request = RequestFactory().get("/")
    request.user = user
    table = {
        name: m.first_site(partial(instances, package))(request)
        for name, package in packages.items()
    }
    print(json.dumps(table))


if __name__ == "__main__":
    main("".join(sys.argv[1:]))
