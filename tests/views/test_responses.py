import asyncio
import base64
import io
import itertools
import json

import pytest
from django.contrib import messages
from django.contrib.auth.decorators import user_passes_test
from django.contrib.auth.views import LoginView, redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import (
    FileResponse,
    Http404,
    HttpResponse,
    HttpResponseRedirect,
    JsonResponse,
    StreamingHttpResponse,
)
from django.urls import path
from django.views.debug import technical_404_response, technical_500_response

from mcp_app.models import Download
from tests.views.depot.forms import NoteForm
from tests.views.depot.models import Parcel


@pytest.fixture
def answer(offer):
    """Call a view that gives this response."""
    return lambda response, **options: offer(lambda request: response, **options)()


def test_list_page_is_markdown_with_its_table_links_and_pages(offer, db):
    first, second, _ = (Parcel.objects.create(code=code, note="a | b") for code in "abc")
    tool = offer("depot:list")
    assert tool().text == (
        "# Parcels\n\n| Code | Note |\n| --- | --- |\n"
        f"| [a](/depot/parcels/{first.pk}/) | a \\| b |\n"
        f"| [b](/depot/parcels/{second.pk}/) | a \\| b |\n\n"
        "[Next](?page=2)"
    )
    assert "[c]" in tool(page=2).text
    assert "past the last" in tool(page=9).text


def test_filter_view(offer, parcel):
    tool = offer("depot:filter")
    assert "p-1" in tool(size__in="1,2", weight__gt=2).text
    assert "p-1" not in tool(size="small").text
    assert "weight__gt: Enter a number" in tool(weight__gt="heavy").text


def test_context_is_never_dumped(offer):
    result = offer("depot:home")()
    assert (result.text, result.structured) == ("# Parcel none", None)


def test_json_is_structured_compact_and_exact(answer):
    body = '{\n "name": "M\\u00fcller",\n "n": 0.10000000000000000001}'
    result = answer(HttpResponse(body, content_type="application/problem+json"))
    assert result.text == '{"name":"Müller","n":0.10000000000000000001}'
    assert result.data["name"] == "Müller"
    assert answer(JsonResponse([1], safe=False)).data == {"result": [1]}
    assert answer(JsonResponse({"n": float("nan")})).text == '{"n": NaN}'


def test_files_get_the_matching_content(answer):
    (image,) = answer(HttpResponse(b"\x89PNG", content_type="image/png")).content
    assert image == {"type": "image", "data": "iVBORw==", "mimeType": "image/png"}
    file = io.BytesIO(b"%PDF\xff")
    (pdf,) = answer(FileResponse(file, filename="Rechnung ä.pdf")).content
    assert pdf["resource"]["mimeType"] == "application/pdf"
    assert pdf["resource"]["uri"] == "file:///Rechnung%20%C3%A4.pdf"
    assert base64.b64decode(pdf["resource"]["blob"]) == b"%PDF\xff"
    assert file.closed
    (csv,) = answer(HttpResponse("ä,b", content_type="text/csv; charset=cp1252")).content
    assert (csv["resource"]["mimeType"], csv["resource"]["text"]) == ("text/csv", "ä,b")


async def endless(pause=0):
    while True:
        yield b"x" * 100
        await asyncio.sleep(pause)


def test_streams_are_read_up_to_the_limit(answer, configure):
    async def two():
        yield "a"
        yield "b"

    configure(MAX_RESULT_BYTES=1000)
    for stream in (iter("ab"), two()):
        assert answer(StreamingHttpResponse(stream, content_type="text/plain")).text == "ab"
    for stream in (itertools.repeat(b"x" * 100), endless()):
        assert "limit of 8,000 bytes" in answer(StreamingHttpResponse(stream)).text


def test_stalled_stream_ends_with_the_call(answer):
    assert "ran out of time" in answer(StreamingHttpResponse(endless(60)), timeout=0.1).text


def test_empty_responses(answer):
    assert answer(HttpResponse(status=204)).data == {"status": 204, "messages": []}
    assert answer(HttpResponse(headers={"X-Accel-Redirect": "/files/1"})).is_error


def test_messages_come_with_a_page(offer):
    def view(request):
        messages.warning(request, "Stock is low.")
        return HttpResponse("<p>Done</p>")

    assert offer(view)().text == "Done\nwarning: Stock is low."


@pytest.mark.parametrize(
    "target", ["/accounts/login/", "/enter/", "/sso/?then=/here/", "https://sso.test/signin"]
)
def test_redirect_to_a_login_page_is_an_error(offer, mount, target):
    mount(
        path("enter/", LoginView.as_view()),
        path("here/", lambda request: HttpResponseRedirect(target), name="here"),
    )
    assert offer("here")().is_error
    assert offer("here", method="POST")().is_error


def test_redirect_to_login_after_an_accepted_form_is_success(offer):
    def sign_up(request):
        NoteForm(request.POST).is_valid()
        return HttpResponseRedirect("/accounts/login/")

    assert offer(sign_up, method="POST")(note="x").data["redirect"] == "/accounts/login/"


def test_guard_after_an_accepted_form_is_still_an_error(offer):
    def late_guard(request):
        NoteForm(request.POST).is_valid()
        return redirect_to_login(request.path)

    assert offer(late_guard, method="POST")(note="x").is_error


def test_guard_that_redirects_without_a_trace_hides_the_tool(offer, admin_user):
    guard = user_passes_test(lambda user: user.is_staff, "/", redirect_field_name=None)
    view = guard(lambda request: HttpResponseRedirect(request.headers["Referer"]))
    assert offer(view, method="POST").listed is None
    assert offer(view, admin_user, method="POST")().data["redirect"].startswith("http://localhost/")


def test_referer_holds_none_of_the_values(offer, mount):
    mount(
        path("add/", lambda request: HttpResponseRedirect(request.headers["Referer"]), name="add")
    )
    result = offer("add", method="POST", params={"quantity": int})(quantity=2)
    assert result.data["redirect"] == "http://localhost/add/"


def test_redirect_is_not_followed(answer):
    assert answer(HttpResponseRedirect("/depot/")).data == {"redirect": "/depot/", "messages": []}


@pytest.mark.parametrize(
    ("kind", "message"),
    [(Http404, "Not found"), (PermissionDenied, "permission"), (RuntimeError, "reference")],
)
def test_exceptions_show_nothing(offer, settings, kind, message):
    def fail(request):
        raise kind("hunter2")

    settings.DEBUG = True
    result = offer(fail)()
    assert result.is_error
    assert message in result.text
    assert "hunter2" not in result.text


@pytest.mark.parametrize("status", [400, 404, 500])
def test_debug_page_is_never_shown(offer, status):
    def debug(request):
        if status == 404:
            return technical_404_response(request, Http404("hunter2"))
        return technical_500_response(request, ValueError, ValueError("hunter2"), None, status)

    result = offer(debug)()
    assert result.is_error
    assert "hunter2" not in result.text


def test_error_body_is_passed_on(answer):
    body = {"error": "Too late.", "fields": {"due": ["Past."]}}
    text = answer(JsonResponse(body, status=409)).text
    assert text == "The view refused the request (HTTP 409). Too late.\n- fields.due: Past."


def test_missing_parameter_is_named(offer):
    assert "needs a value for 'q'" in offer(lambda request: request.GET["q"])().text


ROWS = [f'Row "{n}" é' for n in range(5000)]


@pytest.mark.parametrize(
    ("body", "content_type", "whole"),
    [
        ("<p>".join(ROWS), "text/html", "\n\n".join(ROWS).encode()),
        ("\n".join(ROWS), "text/csv", "\n".join(ROWS).encode()),
        (
            str(list(range(9000))),
            "application/json",
            str(list(range(9000))).replace(" ", "").encode(),
        ),
        (b"%PDF\xff" * 9000, "application/pdf", b"%PDF\xff" * 9000),
    ],
    ids=["page", "table", "json", "file"],
)
def test_large_answer_is_its_beginning_and_a_link(answer, body, content_type, whole):
    result = answer(HttpResponse(body, content_type=content_type))
    assert max(len(result.text), len(json.dumps(result.data, ensure_ascii=False))) <= 24_000
    beginning = result.data["beginning"]
    assert whole.startswith(beginning.encode())
    assert len(beginning) > 15_000 or content_type == "application/pdf"
    assert beginning in result.text
    assert result.data["url"] in result.text
    assert bytes(Download.objects.get().content) == whole


@pytest.mark.parametrize("content_type", ["text/csv", "text/html", "image/png"])
def test_answer_over_the_limit_on_results_has_a_link_too(answer, configure, content_type):
    configure(MAX_RESULT_BYTES=5000, MAX_RESULT_CHARS=1000)
    result = answer(HttpResponse(b"row " * 4000 + b"end", content_type=content_type))
    assert result.data["url"]
    assert bytes(Download.objects.get().content) == b"row " * 4000 + b"end"


def test_long_error_is_cut(answer, configure):
    configure(MAX_RESULT_CHARS=500)
    result = answer(JsonResponse(dict.fromkeys(ROWS, "Wrong."), status=400))
    assert result.is_error
    assert len(result.text) <= 500
