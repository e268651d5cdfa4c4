import pytest

from tests.management.sites import Site

MODELS = """
from django.conf import settings
from django.contrib.contenttypes.fields import GenericForeignKey
from django.db import models
from django.db.models import CASCADE, CharField, ForeignKey, Model

USER = settings.AUTH_USER_MODEL

class Organisation(Model):
    name = CharField(max_length=9)
    api_key = CharField(max_length=9)

class MembershipRequest(Model):
    organisation = ForeignKey(Organisation, CASCADE)
    user = ForeignKey(USER, CASCADE)

class Membership(Model):
    organisation = ForeignKey(Organisation, CASCADE)
    user = ForeignKey(USER, CASCADE)
    is_active = models.BooleanField(default=True)

class Plan(Model):
    name = CharField(max_length=9)

class Contact(Model):
    organisation = ForeignKey(Organisation, CASCADE)
    created_by = ForeignKey(USER, CASCADE)
    name = CharField(max_length=9)
    email = models.EmailField()
    mobile_phone = CharField(max_length=9)
    email_verified = models.BooleanField(default=True)

class Invoice(Model):
    contact = ForeignKey(Contact, CASCADE, related_name="invoices")
    plan = ForeignKey(Plan, CASCADE)

class Reminder(Model):
    organisation = ForeignKey(Organisation, CASCADE)
    owner = ForeignKey(USER, CASCADE)

class Remark(Model):
    content_type = ForeignKey("contenttypes.ContentType", CASCADE)
    object_id = models.IntegerField()
    about = GenericForeignKey()

class Usage(Model):
    tenant_id = models.IntegerField()

class Invitation(Model):
    token = CharField(max_length=9, primary_key=True)

class Branch(Organisation):
    pass

class Offer(Model):
    organisations = models.ManyToManyField(Organisation)

class Band(Model):
    followers = models.ManyToManyField(USER)

class BandMember(Model):
    band = ForeignKey(Band, CASCADE)
    user = ForeignKey(USER, CASCADE)

class PostalAddress(Model):
    pass

class Parcel(Model):
    owner = ForeignKey(USER, CASCADE)
    to = ForeignKey(PostalAddress, CASCADE)

class Note(Model):
    parcel = ForeignKey(Parcel, CASCADE)
    author = ForeignKey(USER, CASCADE)

class Step(Model):
    reminder = ForeignKey(Reminder, CASCADE)

class Tick(Model):
    organisation = ForeignKey(Organisation, CASCADE)
    step = ForeignKey(Step, CASCADE)

class PlanResource(Model):
    pass

class Subscriber(Model):
    email = models.EmailField(unique=True)

class Bounce(Model):
    to = ForeignKey(Subscriber, CASCADE, to_field="email")
"""
ADMIN = """
from django.contrib import admin
from crm.models import Invoice

def chase(model_admin, request, queryset):
    pass

admin.site.register(Invoice, actions=[chase])
"""
VIEWS = """
from django.http import JsonResponse

def status(request):
    return JsonResponse({})
"""
LEDGER = """
from django.db import models

class Payment(models.Model):
    invoice = models.ForeignKey("crm.Invoice", models.CASCADE)
    # Nearer to the tenant, but a scope by it would hide the payments that have none.
    payer = models.ForeignKey("crm.Organisation", models.CASCADE, null=True)

class Model(models.Model):
    pass

class Zone(models.Model):
    pass

class View(models.Model):
    class Meta:
        managed = False
"""
SEE = """
import json
from django.apps import apps
from django.contrib.auth.models import User
from crm.models import *
from ledger.models import Payment
from mcp_app.testing import Client

ann, bob, cy = (User.objects.create_superuser(name) for name in ("ann", "bob", "cy"))
plan = Plan.objects.create()
for user in ann, bob:
    firm = Branch.objects.create()
    for member in user, user, cy:
        Membership.objects.create(organisation=firm, user=member)
    contact = Contact.objects.create(organisation=firm, created_by=cy)
    Payment.objects.create(invoice=Invoice.objects.create(contact=contact, plan=plan))
    for owner in ann, cy:
        step = Step.objects.create(reminder=Reminder.objects.create(organisation=firm, owner=owner))
        Tick.objects.create(organisation=firm, step=step)
    Offer.objects.create().organisations.add(firm)
    BandMember.objects.create(band=(band := Band.objects.create()), user=user)
    band.followers.add(ann)
    parcel = Parcel.objects.create(owner=user, to=PostalAddress.objects.create())
    Note.objects.create(parcel=parcel, author=ann)
    Remark.objects.create(about=contact)
    Usage.objects.create(tenant_id=firm.pk)
MembershipRequest.objects.create(organisation=firm, user=ann)
Membership.objects.create(organisation=firm, user=ann, is_active=False)
PlanResource.objects.create()
client = Client(ann)
names = [m._meta.label_lower for m in apps.get_models() if m.__module__[:3] in ("crm", "led")]
answers = {name: client.call("query_records", model=name) for name in names}
print(json.dumps({
    "rows": {name: answer.data["rows"] for name, answer in answers.items() if not answer.is_error},
    "writers": [n for n, t in client.tools().items() if not t["annotations"].get("readOnlyHint")],
}))
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    files = {"crm/models.py": MODELS, "crm/admin.py": ADMIN, "crm/views.py": VIEWS}
    site = Site(
        tmp_path_factory.mktemp("site"),
        'INSTALLED_APPS += ["crm", "ledger"]',
        urls='from crm.views import status\nurlpatterns += [path("s", status, name="status")]',
        files=files | {"ledger/models.py": LEDGER},
    )
    site.output = site.manage("mcp", "init")
    site.text = (site.folder / "crm/mcp.py").read_text()
    site.manage("migrate", "--run-syncdb")
    site.seen = site.evaluate(SEE)
    return site


def test_a_user_sees_only_their_own_tenants_rows(site):
    keys = {name: [row["id"] for row in rows] for name, rows in site.seen["rows"].items()}
    assert keys == {
        "crm.organisation": [1],
        "crm.membership": [1, 2],
        "crm.plan": [1],
        "crm.contact": [1],
        "crm.invoice": [1],
        "crm.reminder": [1],
        "crm.remark": [],
        "crm.usage": [],
        "crm.membershiprequest": [],
        "crm.branch": [1],
        "crm.offer": [],
        "crm.band": [1],
        "crm.bandmember": [1],
        "crm.postaladdress": [1],
        "crm.parcel": [1],
        "crm.note": [1],
        "crm.step": [1],
        "crm.tick": [1],
        "crm.planresource": [1],
        "crm.subscriber": [],
        "crm.bounce": [],
        "ledger.payment": [1],
        "ledger.model": [],
        "ledger.zone": [],
    }


def test_secrets_and_personal_data_are_left_out_and_nothing_is_writable(site):
    assert set(site.seen["rows"]["crm.contact"][0]) - {"invoices"} == {
        "id",
        "organisation",
        "created_by",
        "email_verified",
    }
    assert "# Left out, as personal data: name, email, mobile_phone." in site.text
    assert "# Left out, as personal data: to." in site.text
    assert "# Left out, as secrets: api_key." in site.text
    assert "# Left out, since their keys are private: Invitation." in site.text
    assert "View" not in (site.folder / "ledger/mcp.py").read_text()
    assert site.seen["writers"] == []


def test_it_says_what_is_missing(site):
    for line in "with_mcp(application)", 'include("mcp_app.urls")', "manage.py migrate":
        assert line in site.output


def test_its_lines_work_uncommented_and_it_overwrites_nothing(site):
    edited = site.text.replace("# mcp.", "mcp.")
    (site.folder / "crm/mcp.py").write_text(edited)
    site.append("config/asgi.py", "from mcp_app.asgi import with_mcp")

    output = site.manage("mcp", "init", "CRM", "auth")

    assert (site.folder / "crm/mcp.py").read_text() == edited
    assert "Left alone" in output and "In asgi.py" not in output
    assert "class UserResource" in (site.folder / "config/mcp.py").read_text()
    listed = site.manage("mcp", "list")
    assert "status" in listed and "chase" in listed
    assert "Did you mean 'ledger'" in site.run("mcp", "init", "leger").stderr
