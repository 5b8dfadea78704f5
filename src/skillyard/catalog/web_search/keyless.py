"""Search with no key. ddgs writes each engine's request and reads its page, and our client carries them."""

import asyncio
from collections.abc import AsyncGenerator
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlencode

from ddgs.engines import ENGINES
from yarl import URL

from skillyard import Context, SkillUnavailableError
from skillyard.toolkit.web.addresses import parse_url
from skillyard.toolkit.web.client import Client

from .hits import MAX_PAGES, Hit

_IN_ORDER = ("duckduckgo", "startpage", "yahoo")


class _Carrier:
    """An engine's HTTP client. ddgs's own would imitate a browser, and keep no rate or size limit."""

    def __init__(self, client: Client, headers: dict[str, str], gateway: URL | None) -> None:
        self._client, self._headers, self._gateway = client, headers, gateway
        self._loop = asyncio.get_running_loop()

    def request(self, method: str, url: str, params: Any = None, data: Any = None) -> SimpleNamespace:
        target = parse_url(url).update_query(params or {})
        if self._gateway:
            target = self._gateway.join(target.relative())
        headers = self._headers | ({"Content-Type": "application/x-www-form-urlencoded"} if data else {})
        sending = self._client.request(
            method, target, headers=headers, body=data and urlencode(data).encode()
        )
        response = asyncio.run_coroutine_threadsafe(sending, self._loop).result()
        if response.status != 200:  # DuckDuckGo answers 202 to those it takes for robots.
            raise ValueError(f"it answered {response.status}")
        return SimpleNamespace(status_code=200, text=response.text)


def _engine(name: str, client: Client, gateway: URL | None) -> Any:
    """ddgs has no public way to give an engine a client, so pyproject.toml holds it to one minor version."""
    kind: Any = ENGINES["text"][name]

    class Carried(kind):  # type: ignore[misc]
        def __init__(self) -> None:
            self.http_client = _Carrier(client, dict(kind.headers_update), gateway)

    return Carried()


async def ddgs_pages(
    client: Client, query: str, gateway: URL | None, context: Context
) -> AsyncGenerator[list[Hit]]:
    """The pages of the first engine that finds something."""
    failures = []
    for name in filter(ENGINES["text"].__contains__, _IN_ORDER):
        engine = _engine(name, client, gateway)
        for number in range(1, MAX_PAGES + 1):
            try:
                results = await asyncio.to_thread(engine.search, query, page=number)
            except Exception as error:  # A changed page can break an engine in any way.
                results, reason = None, str(error).rstrip(".")
            else:
                reason = "it found nothing"
            if not results:
                break
            context.metadata["engine"] = name
            yield [Hit(result.href, result.title, result.body) for result in results]
        if "engine" in context.metadata:
            return
        failures.append(f"{name}: {reason}")
    # A page that asks for a CAPTCHA looks like one with no results, so neither counts as an answer.
    raise SkillUnavailableError(
        f"No keyless search engine gave results ({'; '.join(failures)}). Try other words, or set web_search "
        "in the config to a SearXNG server or a Brave key."
    )
