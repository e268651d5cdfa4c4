"""Reading the admin's pages as a browser would."""

from bs4 import BeautifulSoup

ROOT = "/admin/mcp_app/"
COMPONENTS = f"{ROOT}switch/"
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
