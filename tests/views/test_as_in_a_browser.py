"""A view keeps the transactions, the session and the guards that it has in a browser."""

import pytest
from asgiref.sync import async_to_sync, iscoroutinefunction
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import AnonymousUser
from django.db import connection, connections, transaction
from django.http import Http404, HttpResponse, JsonResponse, StreamingHttpResponse
from django.template import engines
from django.template.response import TemplateResponse
from django.urls import path
from django.utils.decorators import async_only_middleware
from django.utils.deprecation import MiddlewareMixin
from django.views import View
from django.views.generic import ListView

from mcp_app import Server
from mcp_app.models import Token
from mcp_app.testing import Client
from tests.views.depot.models import Carrier

committing = pytest.mark.django_db(transaction=True)


def add():
    return Carrier.objects.create(name="Coastal").pk


def wrong_guess(request):
    add()
    return JsonResponse({"in_transaction": connection.in_atomic_block}, status=400)


@committing
def test_writes_are_committed_at_once_and_outlast_an_error(offer):
    assert "in_transaction: False" in offer(wrong_guess, method="POST")().text
    assert Carrier.objects.count() == 1


@committing
def test_atomic_is_all_or_nothing(offer):
    assert "in_transaction: True" in offer(wrong_guess, method="POST", atomic=True)().text
    assert not Carrier.objects.exists()


@committing
def test_views_own_blocks_commit_and_run_their_callbacks_in_place(offer):
    steps = []

    def pay(request):
        with transaction.atomic(durable=True):
            add()
            transaction.on_commit(lambda: steps.append("committed"))
        steps.append("answered")
        return HttpResponse(status=409)

    assert offer(pay, method="POST")().is_error
    assert (steps, Carrier.objects.count()) == (["committed", "answered"], 1)


def in_the_view(request):
    return HttpResponse(add())


def in_a_template(request):
    return TemplateResponse(request, engines["django"].from_string("{{ add }}"), {"add": add})


def in_a_stream(request):
    return StreamingHttpResponse(str(add()) for _ in "a")


async def in_a_thread(request):
    return HttpResponse(await Carrier.objects.acreate(name="Coastal"))


def after_a_commit(request):
    transaction.on_commit(add)
    return HttpResponse()


def swallowed(request):
    try:
        add()
    finally:
        return HttpResponse("Done.")  # noqa: B012


WRITERS = [in_the_view, in_a_template, in_a_stream, in_a_thread, after_a_commit, swallowed]


def reader(user, view):
    server = Server("views")
    server.view(view, name="tool")
    return Client(token=Token.objects.issue(user, read_only=True)[1], server=server)


@committing
def test_get_writes_unless_the_caller_or_the_tool_is_read_only(offer, user):
    for view in WRITERS:
        assert "read-only" in reader(user, view).call("tool").text, view
        declared = offer(view, read_only=True)
        assert declared.listed["annotations"]["readOnlyHint"] is True
        assert "read-only" in declared().text, view
        assert not Carrier.objects.exists(), view
        assert "readOnlyHint" not in offer(view).listed["annotations"]
        assert not offer(view)().is_error
        assert Carrier.objects.all().delete()[0] == 1


class LastSeen:
    def __init__(self, get_response):
        self.get_response = get_response

    def __call__(self, request):
        self.note(request, "before")
        response = self.get_response(request)
        self.note(request, "after")
        return response

    def process_view(self, request, *view):
        self.note(request, "at")

    def note(self, request, when):
        if request.path.endswith("/tool/"):
            Carrier.objects.create(name=when)


def test_middleware_keeps_its_books_for_a_read_only_caller(settings, user):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{__name__}.LastSeen"]
    assert reader(user, lambda request: HttpResponse("Seven")).call("tool").text == "Seven"
    assert [each.name for each in Carrier.objects.order_by("pk")] == ["before", "at", "after"]


def session_key(request):
    if not request.session.session_key:
        request.session.create()
    return HttpResponse(request.session.session_key)


def test_session_key_is_each_callers_own(offer, admin_user):
    mine, again, other = (
        offer(session_key)(),
        offer(session_key)(),
        offer(session_key, admin_user)(),
    )
    assert mine.text == again.text != other.text
    server = Server("views", allow_anonymous=True)
    server.view(session_key)
    anyone = Client(AnonymousUser(), server=server)
    assert anyone.call("session_key").text != anyone.call("session_key").text


def test_session_lasts_from_the_page_to_the_post_and_no_longer(offer):
    def confirm(request):
        if request.method == "POST":
            return JsonResponse({"sent": request.POST["nonce"], **request.session})
        request.session["shown"] = request.session.get("shown", 0) + 1
        return HttpResponse("<form method=post><input type=hidden name=nonce value=n></form>")

    tool = offer(confirm, method="POST")
    assert tool().data == tool().data == {"sent": "n", "shown": 1}


def test_description_is_never_a_mixins(offer):
    class Hooks:
        """Runs hooks."""

        def post(self, request):
            """Run the hooks, then the view."""

    class AuditMixin(View):
        """Keeps a log."""

    class Unpublish(Hooks, AuditMixin): ...

    class Publish(Unpublish):
        """Publish the page."""

    class PublishAll(Publish): ...

    class Archive(Publish):
        def post(self, request): ...

    assert offer(Archive).listed["description"] == "POST tool"
    assert offer(Unpublish).listed["description"] == "POST tool"
    assert offer(PublishAll).listed["description"] == "Publish the page."


def test_base_of_generic_views_describes_them_only_if_it_is_a_page_itself(offer, mount):
    class Scoped(ListView):
        """Limits the rows to the tenant."""

    class Carriers(Scoped):
        """List the carriers."""

    class Parcels(Scoped): ...

    class Nearby(Carriers): ...

    mount(path("carriers/", Carriers.as_view()))
    assert offer(Parcels).listed["description"] == "GET tool"
    assert offer(Nearby).listed["description"] == "List the carriers."


@pytest.mark.parametrize(
    ("name", "reason"),
    [("depot:detail", "lacks depot.view_parcel"), ("depot:insure", "lacks depot.change_parcel")],
)
def test_operators_are_told_why_a_view_is_not_offered(offer, rf, user, name, reason):
    request = rf.get("/")
    request.user = user
    assert offer(name).server.index.by_kind["tool"]["tool"].refusal(request) == reason


class CallsTheView(MiddlewareMixin):
    """As middleware does that puts a decorator around every view."""

    def process_view(self, request, view, args, kwargs):
        if request.path.endswith("/tool/"):
            assert view in {*WRITERS}
            assert view.__module__ == __name__
            view = async_to_sync(view) if iscoroutinefunction(view) else view
            return login_required(view)(request, *args, **kwargs)


@committing
def test_middleware_that_calls_the_view_does_not_let_a_reader_write(settings, offer, user):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{__name__}.CallsTheView"]
    for view in WRITERS:
        assert "read-only" in reader(user, view).call("tool").text, view
        assert "read-only" in offer(view, read_only=True)().text, view
        assert not Carrier.objects.exists(), view
    assert not offer(in_the_view)().is_error


@pytest.mark.django_db(transaction=True, databases=["default", "other"])
@pytest.mark.parametrize("alias", ["default", "other"])
def test_atomic_requests_holds_on_the_database_that_has_it(offer, monkeypatch, alias):
    def crash(request):
        for each in ("default", "other"):
            Carrier.objects.using(each).create(name="Coastal")
        raise Http404

    monkeypatch.setitem(connections[alias].settings_dict, "ATOMIC_REQUESTS", True)
    assert offer(crash, method="POST")().is_error
    counts = {each: Carrier.objects.using(each).count() for each in ("default", "other")}
    assert counts == {"default": 1, "other": 1} | {alias: 0}


@async_only_middleware
def last_seen_async(get_response):
    async def middleware(request):
        await Carrier.objects.acreate(name=request.path)
        return await get_response(request)

    return middleware


def test_async_middleware_keeps_its_books_around_an_async_view(settings, user):
    async def report(request):
        return HttpResponse("Seven")

    settings.MIDDLEWARE = [*settings.MIDDLEWARE, f"{__name__}.last_seen_async"]
    assert reader(user, report).call("tool").text == "Seven"
    assert Carrier.objects.filter(name__endswith="/tool/").exists()
