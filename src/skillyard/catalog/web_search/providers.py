"""Asks the configured search provider."""

import html
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal, TypeVar

import msgspec
from yarl import URL

from skillyard import Context, SkillExecutionError, SkillUnavailableError
from skillyard.toolkit.web import settings
from skillyard.toolkit.web.addresses import parse_url
from skillyard.toolkit.web.client import Client, Credential
from skillyard.toolkit.web.response import Response

from .hits import MAX_PAGES, Hit

T = TypeVar("T")
_BRAVE = "https://api.search.brave.com"


class _Settings(msgspec.Struct, forbid_unknown_fields=True):
    provider: Literal["ddgs", "searxng", "brave"] = "ddgs"
    url: str = ""
    api_key: settings.Value | None = None


class _Results(msgspec.Struct):
    results: list[Hit]
    unresponsive_engines: list[list[Any]] = []


class _BraveQuery(msgspec.Struct):
    more_results_available: bool | None = None


class _BravePage(msgspec.Struct):
    query: _BraveQuery
    web: _Results | None = None


async def search(query: str, most: int, context: Context) -> list[dict[str, str]]:
    chosen = settings.read(context.settings["web_search"], _Settings, "web_search")
    if bool(chosen.api_key) != (chosen.provider == "brave") or (
        chosen.provider == "searxng" and not chosen.url
    ):
        raise SkillUnavailableError(
            "Set web_search in the config to {provider: searxng, url: URL} or "
            "{provider: brave, api_key: {env: NAME}}, or leave it out for ddgs."
        )
    context.metadata["provider"] = chosen.provider
    found: dict[str, dict[str, str]] = {}
    async with Client(context, patience=10) as client:
        if chosen.provider == "ddgs":
            from .keyless import ddgs_pages

            pages = ddgs_pages(client, query, parse_url(chosen.url) if chosen.url else None, context)
        elif chosen.api_key:
            pages = _brave(client, query, most, parse_url(chosen.url or _BRAVE), chosen.api_key)
        else:
            pages = _searxng(client, query, parse_url(chosen.url))
        async with aclosing(pages):
            async for hits in pages:
                before = len(found)
                for hit in hits:
                    if hit.url and hit.url.startswith(("http://", "https://")):
                        snippet = hit.content or html.unescape(hit.description or "")
                        found.setdefault(
                            hit.url, {"title": hit.title or "", "url": hit.url, "snippet": snippet}
                        )
                if len(found) >= most or len(found) == before:
                    break
    return list(found.values())[:most]


async def _searxng(client: Client, query: str, base: URL) -> AsyncGenerator[list[Hit]]:
    url = base if base.name == "search" else base / "search"
    # SearXNG reads !! as an order to redirect to another site.
    words = " ".join(word.lstrip("!") if word.startswith("!!") else word for word in query.split())
    for number in range(1, MAX_PAGES + 1):
        response = await client.request("GET", url.with_query(q=words, format="json", pageno=number))
        if response.status == 403:
            raise SkillUnavailableError(
                f"{base} refuses JSON. Add json to search.formats in its settings.yml."
            )
        page = _parsed(response, _Results)
        if number == 1 and page.unresponsive_engines and not page.results:
            failures = "; ".join(": ".join(map(str, engine)) for engine in page.unresponsive_engines)
            raise SkillExecutionError(f"SearXNG found nothing, and some of its engines failed: {failures}.")
        yield page.results


async def _brave(client: Client, query: str, most: int, base: URL, key: str) -> AsyncGenerator[list[Hit]]:
    credential = Credential(base.origin(), {"X-Subscription-Token": key})
    url = (base / "res/v1/web/search").with_query(q=query, count=min(most, 20), text_decorations="false")
    for number in range(MAX_PAGES):
        response = await client.request(
            "GET",
            url.update_query(offset=number),
            headers={"Accept": "application/json"},
            credential=credential,
        )
        page = _parsed(response, _BravePage)
        yield page.web.results if page.web else []
        if not page.query.more_results_available:
            return


def _parsed(response: Response, shape: type[T]) -> T:
    try:
        return msgspec.convert(response.require_success().json(), shape)
    except msgspec.ValidationError as error:
        raise SkillExecutionError(
            f"{response.location.origin()} gave no search results: {error}. Check web_search in the config."
        ) from None
