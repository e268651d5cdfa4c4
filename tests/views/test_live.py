import httpx

from tests.live import Project
from tests.views.live import OfficialClient, text


def test_each_kind_of_view_on_daphne_through_the_official_client(tmp_path):
    settings = {"ROOT_URLCONF": "tests.views.depot.live_urls"}
    with Project(tmp_path, apps=["tests.views.depot"], settings=settings) as project:
        root = OfficialClient(project.serve("daphne").url, project.token("root"))
        assert root.tools()["depot_create_post"].input_schema["required"] == ["code"]
        assert not root.call("depot_create_post", code="a").is_error
        assert root.call("ninja_add", code="b").structured_content == {"id": 2}
        assert root.call("depot_claim_post", pk=1, amount=0, reason="lost").is_error
        assert "| [a](/depot/parcels/1/) | claimed |" in text(root.call("depot_list"))
        assert root.call("depot_count").structured_content == {"parcels": 2, "user": "root"}
        changed = root.call("api_parcel_detail_put", pk=1, weight=2).structured_content
        assert (changed["weight"], changed["note"]) == ("2.00", "claimed")
        assert "Enlarged 1." in text(root.call("depot_parcel_enlarge", pks=[2]))
        assert not root.call("update_later", code="a", new_code="A").is_error
        assert root.call("codes").content[0].resource.text == "A,1\nb,2\n"
        large = root.call("manifest").structured_content
        assert large["beginning"].startswith("0\n1\n")
        assert httpx.get(large["url"], trust_env=False).text.split() == [*map(str, range(20_000))]
