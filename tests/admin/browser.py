"""Chromium, signed in to the admin."""

from contextlib import contextmanager

from tests.services import program

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


def is_problem(line):
    is_icon = "favicon" in line.location["url"] or "'data:,'" in line.text
    return line.type == "error" and not is_icon


def log_in(page, username, password):
    page.goto("/admin/login/?next=/admin/")
    page.fill("#id_username", username)
    page.fill("#id_password", password)
    page.click("[type=submit]")
    page.wait_for_url("**/admin/")


@contextmanager
def signed_in(site, username, password):
    """Give a browser context. While it is open, Django takes this thread for an async one."""
    from playwright.sync_api import sync_playwright  # Only the services tests need it.

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        context = chromium.new_context(
            base_url=site, permissions=["clipboard-read", "clipboard-write"]
        )
        with context.new_page() as page:
            log_in(page, username, password)
        yield context
        chromium.close()


def new_page(context):
    """Return a page whose ``problems`` lists the scripts' errors and what a policy blocked."""
    page = context.new_page()
    page.problems = []
    page.on("pageerror", lambda error: page.problems.append(str(error)))
    page.on("console", lambda line: is_problem(line) and page.problems.append(line.text))
    return page
