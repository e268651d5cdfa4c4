import pytest
from django import forms
from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.models import User

from mcp_app.models import Switch
from tests.orm.trade import models as m


class OrderForm(forms.ModelForm):
    def clean_priority(self):
        if self.cleaned_data["priority"] == 13:
            raise forms.ValidationError("Unlucky.")
        return self.cleaned_data["priority"]


class LineInline(admin.TabularInline):
    model = m.Line


class OrderAdmin(admin.ModelAdmin):
    form = OrderForm
    fields = ["customer", ("status", "priority"), "placed_at", "total"]
    readonly_fields = ["total"]
    search_fields = ["customer__name", "margin"]
    inlines = [LineInline]

    def get_queryset(self, request):
        return super().get_queryset(request).filter(customer__rep=request.user)

    def has_change_permission(self, request, obj=None):
        return super().has_change_permission(request) and (obj is None or obj.status != "void")

    def save_model(self, request, obj, form, change):
        obj.margin = 7
        obj.save()


class CustomerAdmin(admin.ModelAdmin):
    def has_view_permission(self, request, obj=None):
        return obj is None or obj.country == "DE"

    def has_change_permission(self, request, obj=None):
        return False


@pytest.fixture
def site(server, rep, user, rows):
    User.objects.filter(pk=user.pk).update(is_staff=True)
    site = admin.AdminSite()
    site.register(m.Order, OrderAdmin)
    site.register(m.Customer, CustomerAdmin)
    site.register([m.Line, Switch])
    site.register(User, UserAdmin)
    return site


def test_everything_starts_switched_off_and_our_own_models_are_left_out(server, site, rep):
    server.admin(site)
    assert rep.tools() == rep.resources() == {}
    assert "mcp_app.switch" not in server.index.by_kind["model"]
    assert not any(operation.enabled for operation in server.index.by_kind["operation"].values())


def test_fields_rows_and_search_come_from_the_model_admin(server, site, rep):
    server.admin(site, enabled=True)
    rows = rep.rows("order", search="acme")
    assert [row["id"] for row in rows] == [101, 102]
    assert list(rows[0]) == ["id", "customer", "status", "priority", "placed_at", "total", "lines"]
    assert rep.keys("order", search="0") == []


def test_permission_on_each_object_hides_rows(server, site, rep):
    server.admin(site, enabled=True)
    (customer,) = rep.rows("customer")
    assert customer["name"] == "Acme"
    assert "api_token" not in customer


def test_only_staff_see_it(server, site, rep):
    server.admin(site, enabled=True)
    User.objects.update(is_staff=False)
    assert rep.tools() == {}


def test_writes_go_through_the_admins_form_and_hooks(server, site, rep):
    server.admin(site, enabled=True)
    values = {"customer": 101, "placed_at": "2026-05-05T10:00:00.123456Z"}
    record = rep.data("create_record", "order", values=values)["record"]
    assert record | values == record
    assert m.Order.objects.get(pk=record["id"]).margin == 7
    changed = rep.data("update_record", "order", pk=record["id"], values={"priority": 4})["record"]
    assert changed == record | {"priority": 4}
    for pk, values, message in [
        (101, {"priority": 13}, "- priority: Unlucky."),
        (101, {"total": 1}, "- total: There is no such field"),
        (104, {"priority": 1}, "may not change"),
    ]:
        assert message in rep.error("update_record", "order", pk=pk, values=values)


def test_users_come_without_passwords(server, site, rep, user, grant):
    grant(user, "auth.view_user")
    server.admin(site, enabled=True)
    text = rep.call("query_records", model="auth.user").text
    assert "clerk" in text
    assert "password" not in text


class LastFour(forms.TextInput):
    def format_value(self, value):
        return f"…{value[-4:]}"


class StarredForm(forms.ModelForm):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.initial["country"] = "**"


def with_widget(widget):
    return {
        "form": forms.modelform_factory(m.Customer, fields="__all__", widgets={"country": widget})
    }


def excluding(condition):
    return {
        "get_exclude": lambda self, request, obj=None: ["country"] * bool(condition(request, obj))
    }


@pytest.mark.parametrize(
    "options",
    [
        excluding(lambda request, obj: obj),
        excluding(lambda request, obj: obj and obj.name == "Acme"),
        excluding(lambda request, obj: obj and obj.initial == "A"),
        excluding(lambda request, obj: obj and obj.region and obj.rep == request.user),
        excluding(lambda request, obj: request.resolver_match.url_name.endswith("_change")),
        excluding(lambda request, obj: request.resolver_match.kwargs.get("object_id") == "102"),
        with_widget(forms.PasswordInput(render_value=True)),
        with_widget(forms.HiddenInput),
        with_widget(LastFour),
        {"form": StarredForm},
    ],
)
def test_a_field_that_any_change_page_withholds_is_hidden(server, site, rep, options):
    site.unregister(m.Customer)
    site.register(m.Customer, **options)
    server.admin(site, enabled=True)
    assert {"name", "score"} <= rep.rows("customer")[0].keys() - {"country"}
    assert "has no field 'country'" in rep.error("query_records", "customer", fields=["country"])


def test_a_field_that_the_list_shows_is_shown(server, site, rep):
    site.unregister(m.Customer)
    site.register(m.Customer, fields=["name"], list_display=["__str__", "country"])
    server.admin(site, enabled=True)
    assert list(rep.rows("customer")[0]) == ["id", "name", "country"]


def test_rows_that_the_admin_cannot_tell_apart_are_asked_about_once(server, site, rep, user):
    asked = []

    def get_readonly_fields(self, request, obj=None):
        if obj and obj.country:
            asked.append(obj.country)
        return []

    m.Customer.objects.bulk_create(m.Customer(pk, "More", rep=user) for pk in range(1000, 1300))
    site.unregister(m.Customer)
    site.register(m.Customer, get_readonly_fields=get_readonly_fields)
    server.admin(site, enabled=True)
    assert "score" in rep.rows("customer")[0]
    assert len(asked) < 50


def test_with_too_many_kinds_of_change_page_only_the_list_counts(server, site, rep, user):
    m.Customer.objects.bulk_create(m.Customer(pk, "More", rep=user) for pk in range(1000, 1300))
    site.unregister(m.Customer)
    options = excluding(lambda request, obj: obj and obj.initial == "Z")
    site.register(m.Customer, list_display=["name"], **options)
    server.admin(site, enabled=True)
    assert list(rep.rows("customer")[0]) == ["id", "name"]


@pytest.mark.parametrize("hook", ["get_queryset", "get_fieldsets", "get_form", "get_list_display"])
def test_an_admin_that_needs_a_browser_is_left_out_with_the_reason(server, site, rep, hook):
    site.unregister(m.Customer)
    site.register(m.Customer, **{hook: lambda self, request, *_, **__: request.session["hunter2"]})
    server.admin(site, enabled=True)
    error = rep.error("query_records", "customer")
    assert "mcp.model(Customer" in error and "hunter2" not in error
    assert rep.keys("order", filter={"id": 101}) == [101]
    assert not rep.call("describe_models").is_error


def test_an_admin_whose_views_choose_its_fields_is_left_out(server, rep, rows, user):
    class OrderAdmin(admin.ModelAdmin):
        def change_view(self, request, *args, **kwargs):
            self.exclude = [] if request.user.is_superuser else ["margin"]
            return super().change_view(request, *args, **kwargs)

    (site := admin.AdminSite()).register(m.Order, OrderAdmin)
    server.admin(site, enabled=True)
    user.is_staff = True
    user.save()
    assert "left out" in rep.error("query_records", "order")
