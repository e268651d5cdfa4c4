"""Views with no form, whose code alone shows what they take."""

import json

import pytest
from django.http import JsonResponse


def bulk(request):
    return JsonResponse({"ids": request.POST.getlist("id"), "do": request.POST.get("action")})


def move(request):
    if request.method != "POST":
        return JsonResponse({}, status=405)
    data = json.loads(request.body)
    return JsonResponse({"column": data["column"]})


def board(request):
    pages = [request.GET.get("page"), request.GET.get("done_page")]
    return JsonResponse([*pages, request.GET.get("per_page"), request.GET.get("wipe")], safe=False)


def test_body_lookups_are_the_arguments(offer):
    tool = offer(bulk, method="POST")
    assert tool.properties["id"]["type"] == "array"
    assert tool(id=[1, 2], action="close").text == '{"ids":["1","2"],"do":"close"}'


@pytest.mark.parametrize("options", [{"params": {"id": list[int]}}, {"data": {"action": "close"}}])
def test_declaration_narrows_them(offer, options):
    assert list(offer(bulk, method="POST", **options).properties) == ["id"]


def test_view_that_only_decodes_json_is_sent_json(offer):
    assert offer(move, method="POST")(column=3).text == '{"column":3}'


def test_of_the_query_only_page_numbers_are_offered(offer):
    tool = offer(board)
    assert list(tool.properties) == ["page", "done_page"]
    assert '[null,"2",null,null]' in tool(done_page=2).text


def test_comments_docstrings_and_names_change_nothing(offer):
    def wordy(incoming):
        """Not request.POST.get("other"), nor a formset with instance=."""
        formset = json.loads(incoming.body)  # request.POST["label"] is for the old app.
        return JsonResponse({"column": formset["column"]})

    tool = offer(wordy, method="POST")
    assert (list(tool.properties), tool(column=3).data) == (["column"], {"column": 3})


def test_view_without_source_works_by_its_declaration(offer):
    view = eval("lambda request: JsonResponse(json.loads(request.body))")
    assert offer(view, method="POST", json=True, params={"n": int})(n=3).data == {"n": 3}
