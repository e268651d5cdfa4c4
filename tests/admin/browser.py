"""Chromium, signed in to the admin, under a strict Content Security Policy."""

from contextlib import contextmanager

from tests.services import program

POLICY = "default-src 'self'; img-src 'self' data:; form-action 'self'; base-uri 'none'"
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


def add_policy(route):
    if route.request.resource_type != "document" or route.request.method != "GET":
        return route.continue_()
    response = route.fetch(max_redirects=0)
    route.fulfill(response=response, headers=response.headers | {"content-security-policy": POLICY})


@contextmanager
def signed_in(site, username, password):
    """Give a page whose ``problems`` lists the scripts' errors and what the policy blocked."""
    from playwright.sync_api import sync_playwright  # Only the services tests need it.

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        context = chromium.new_context(
            base_url=site, permissions=["clipboard-read", "clipboard-write"]
        )
        page = context.new_page()
        page.goto("/admin/login/?next=/admin/")
        page.fill("#id_username", username)
        page.fill("#id_password", password)
        page.click("[type=submit]")
        page.wait_for_url("**/admin/")
        page.route("**/admin/mcp_app/**", add_policy)
        page.problems = []
        page.on("pageerror", lambda error: page.problems.append(str(error)))
        page.on("console", lambda line: line.type == "error" and page.problems.append(line.text))
        yield page
        chromium.close()
