"""Reading the admin's pages as a browser would."""

from bs4 import BeautifulSoup

ROOT = "/admin/mcp_app/"
COMPONENTS = f"{ROOT}switch/"
FETCH = {"X-Requested-With": "fetch"}
MARKUP = '"><img src=x onerror=alert(1)>'


def at(key, action="change", server="desk"):
    return f"{COMPONENTS}{server}:{key}/{action}/"


def parse(response):
    assert response.status_code == 200, response.request["PATH_INFO"]
    return BeautifulSoup(response.content, "html.parser")


def texts(response, selector):
    return [" ".join(found.get_text(" ").split()) for found in parse(response).select(selector)]


def text(response, selector="#content"):
    return " ".join(texts(response, selector))


def assert_inert(response):
    """MARKUP is on the page, and as text."""
    page = parse(response)
    assert not page.select("[onerror]")
    assert MARKUP[1:] in page.get_text()


def fields_of(response, selector="#content form[method=post]"):
    """Return what a browser would send of a form that nobody touched."""
    form, sent = parse(response).select_one(selector), {}
    unticked = "[type=submit], [type=checkbox]:not([checked]), [disabled]"
    for field in form.select(f"input[name]:not({unticked}), textarea, option[selected]"):
        name = field.get("name") or field.find_parent("select")["name"]
        value = field.text.removeprefix("\n") if field.name == "textarea" else field.get("value")
        sent.setdefault(name, []).append("on" if field.has_attr("checked") and not value else value)
    return {name: [value or "" for value in values] for name, values in sent.items()}
