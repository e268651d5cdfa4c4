"""The official client signs in, with Chromium on the login and consent pages."""

import asyncio
from urllib.parse import parse_qsl, urlsplit

import httpx2
import mcp
import pytest
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from tests.auth.site.project import oauth_project
from tests.services import program

pytestmark = pytest.mark.services


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


class Person:
    """Logs in when asked, and presses the next of ``buttons`` on each consent page."""

    def __init__(self, page, folder, buttons):
        self.page, self.folder, self.buttons = page, folder, list(buttons)
        self.read = []
        self.answers = asyncio.Queue()

    async def visit(self, url):
        page = self.page
        await page.goto(url)
        if not self.read:
            await page.fill("[name=username]", "root")
            await page.fill("[name=password]", "root")
            await page.click("[type=submit]")
        self.read.append(await page.inner_text("main:has(dl)"))
        await page.screenshot(path=self.folder / f"consent-{len(self.read)}.png")
        await page.get_by_role("button", name=self.buttons.pop(0)).click()

    async def receive(self, reader, writer):
        """The client's own listener, which the browser is sent back to."""
        line = (await reader.readline()).decode()
        if line.startswith("GET /callback"):
            answer = dict(parse_qsl(urlsplit(line.split()[1]).query))
            self.answers.put_nowait(AuthorizationCodeResult(**answer))
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nOK")
        writer.close()


async def converse(url, page, folder):
    person, storage = Person(page, folder, ["Read only", "Allow"]), Storage()
    listener = await asyncio.start_server(person.receive, "127.0.0.1", 0)
    callback = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/callback"
    metadata = OAuthClientMetadata(client_name="Python client", redirect_uris=[callback])
    oauth = OAuthClientProvider(url, metadata, storage, person.visit, person.answers.get)
    async with (
        listener,
        httpx2.AsyncClient(auth=oauth, timeout=60) as http,
        mcp.Client(streamable_http_client(url, http_client=http)) as client,
    ):
        assert (await client.call_tool("whoami")).content[0].text == "root"
        assert "change" not in [tool.name for tool in (await client.list_tools()).tools]
        for words in ("Python client", "Shop", "root", "127.0.0.1", "read and write"):
            assert words in person.read[0]

        # A write steps up: the person is asked again.
        assert (await client.call_tool("change")).content[0].text == "changed"
        assert len(person.read) == 2

        # The client renews an expired token without them.
        before = storage.tokens
        oauth.context.token_expiry_time = 1
        assert (await client.call_tool("change")).content[0].text == "changed"
        assert storage.tokens.refresh_token != before.refresh_token

    await page.goto(f"{url}/oauth/connections")
    await page.screenshot(path=folder / "connections.png")
    await page.get_by_role("button", name="Disconnect").click()
    await asyncio.sleep(1)
    async with httpx2.AsyncClient() as http:
        headers = {"Authorization": f"Bearer {storage.tokens.access_token}"}
        assert (await http.post(url, headers=headers)).status_code == 401


def test_a_user_pastes_the_url_and_is_connected(tmp_path):
    from playwright.async_api import async_playwright

    async def main(url):
        async with async_playwright() as playwright, asyncio.timeout(90):
            browser = await playwright.chromium.launch(executable_path=program("chromium"))
            page = await browser.new_page(viewport={"width": 760, "height": 600})
            await converse(url, page, tmp_path)

    with oauth_project(tmp_path) as project:
        asyncio.run(main(project.serve("daphne").url))
