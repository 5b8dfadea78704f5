"""Walks one site breadth first. Pages load several at a time, and are taken in the order of their links."""

import asyncio
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from protego import Protego
from yarl import URL

from skillyard import Context, SkillError, SkillExecutionError, SkillPermissionError
from skillyard.toolkit.documents.html import text_within, title_of
from skillyard.toolkit.web.addresses import parse_url
from skillyard.toolkit.web.client import AGENT, MAX_REDIRECTS, Client, redirect_of
from skillyard.toolkit.web.pacing import LongWaitError

from .pages import PAGE_TYPES, Extractor, Page

AT_ONCE = 8
MAX_RESULT_MB = 32
MAX_LINKS = 200_000
_ROBOTS_LENGTH = 512_000
# Not after a colon, as in "max-image-preview:none" or a rule for another crawler.
_NOFOLLOW = re.compile(r"(?:^|,|noindex)\s{0,9}(?:nofollow|none)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Rules:
    """The caller's limits on a crawl."""

    max_depth: int
    max_pages: int
    include: list[str]
    exclude: list[str]
    delay: float
    max_seconds: float

    def admit(self, url: URL) -> bool:
        return (not self.include or _matches(url, self.include)) and not _matches(url, self.exclude)


class _Link(NamedTuple):
    url: URL
    depth: int
    source: str = ""


async def crawl_site(
    address: str, rules: Rules, extractor: Extractor | None, destination: Path | None, context: Context
) -> dict[str, Any]:
    pages: list[dict[str, Any]] = []
    count = size = 0
    with destination.open("wb") if destination else nullcontext() as file:

        def keep(link: _Link, page: Page) -> str | None:
            nonlocal count, size
            found = {"url": str(page.url), "depth": link.depth, "title": title_of(page.tree)}
            if extractor:
                found["records"] = extractor.records(page)
            else:
                found["text"] = text_within(page.tree.body) if page.tree.body else ""
            line = msgspec.json.encode(found)
            count, size = count + 1, size + len(line)
            if count % 10 == 0:
                context.progress(count, rules.max_pages, str(page.url))
            if file:
                file.write(line + b"\n")
                return None
            pages.append(found)
            return f"{MAX_RESULT_MB} MB of results. Pass destination." if size > MAX_RESULT_MB << 20 else None

        async with Client(context) as client:
            crawl = _Crawl(client, rules, parse_url(address))
            await crawl.run(keep)
    result = {"pages": pages, "page_count": count, "skipped": crawl.skipped, "stopped_by": crawl.stopped_by}
    return result | ({"fields_never_found": extractor.never_found()} if extractor else {})


class _Crawl:
    """One crawl's queue of links, the pages that it has seen, and each origin's robots.txt."""

    def __init__(self, client: Client, rules: Rules, start: URL) -> None:
        self._client, self._rules = client, rules
        self._site = _site_of(start)
        self._waiting = deque([_Link(start, 0)])
        self._seen = {_page_key(start)}
        self._written: set[tuple[str, str]] = set()
        self._robots: dict[URL, asyncio.Task[Protego]] = {}
        self.skipped: list[dict[str, str]] = []
        self.stopped_by: str | None = None

    async def run(self, keep: Callable[[_Link, Page], str | None]) -> None:
        loading: deque[tuple[_Link, asyncio.Task[Page | None]]] = deque()
        room = self._rules.max_pages
        try:
            async with asyncio.timeout(self._rules.max_seconds):
                while self._waiting or loading:
                    while self._waiting and room and len(loading) < AT_ONCE:
                        link, room = self._waiting.popleft(), room - 1
                        loading.append((link, asyncio.create_task(self._load(link))))
                    if stop := await self._take(*loading.popleft(), keep) if loading else "max_pages":
                        self.stopped_by = stop
                        break
        except TimeoutError:
            self.stopped_by = "max_seconds"
        finally:
            tasks = [*(task for _, task in loading), *self._robots.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _take(
        self, link: _Link, task: asyncio.Task[Page | None], keep: Callable[[_Link, Page], str | None]
    ) -> str | None:
        """Gives a reason to stop, if there is one."""
        try:
            if page := await task:
                self._follow(page, link.depth + 1)
                return keep(link, page)
        except SkillError as error:
            if not link.depth:
                raise
            if isinstance(error, LongWaitError):
                return error.message
            self.skipped.append({"url": str(link.url), "linked_from": link.source, "reason": error.message})
        return None

    async def _load(self, link: _Link) -> Page | None:
        """None for a redirect to a page that the crawl has anyway."""
        url, own = link.url, {_page_key(link.url)}
        for _ in range(MAX_REDIRECTS + 1):
            if (origin := url.origin()) not in self._robots:
                self._robots[origin] = asyncio.create_task(self._read_robots(origin))
            robots = await self._robots[origin]
            if not robots.can_fetch(str(url), AGENT):
                raise SkillPermissionError(f"robots.txt forbids crawling {url}.")
            delay = max(self._rules.delay, robots.crawl_delay(AGENT) or 0)
            async with self._client.open("GET", url, follow=False, delay=delay) as response:
                if not (onward := redirect_of(response)):
                    if response.require_success().content_type not in PAGE_TYPES:
                        raise SkillExecutionError(f"{url} is {response.content_type}, not a web page.")
                    return Page(await self._client.read(response))
            url = onward
            if not link.depth:
                self._site = _site_of(url)
            elif _site_of(url) != self._site or not self._rules.admit(url):
                raise SkillPermissionError(f"It redirects to {url}, which is outside the crawl.")
            if (key := _page_key(url)) in self._seen and key not in own:
                return None
            self._seen.add(key)
            own.add(key)
        raise SkillExecutionError(f"{link.url} redirects more than {MAX_REDIRECTS} times.")

    async def _read_robots(self, origin: URL) -> Protego:
        """As RFC 9309 has it, a missing file allows all, and a failing server nothing."""
        response = await self._client.request("GET", origin / "robots.txt")
        if response.status >= 500 or response.status == 429:
            raise SkillExecutionError(
                f"{response.url} answered {response.status}, so its rules are unknown. Try again later."
            )
        return Protego.parse(response.text[:_ROBOTS_LENGTH] if response.status < 300 else "")

    def _follow(self, page: Page, depth: int) -> None:
        source = str(page.url)
        for url in self._links_of(page):
            if (
                (key := _page_key(url)) in self._seen
                or _site_of(url) != self._site
                or not self._rules.admit(url)
            ):
                continue
            if depth > self._rules.max_depth or len(self._seen) >= MAX_LINKS:
                self.stopped_by = "max_depth" if depth > self._rules.max_depth else "max_pages"
                return
            self._seen.add(key)
            self._waiting.append(_Link(url, depth, source))

    def _links_of(self, page: Page) -> Iterator[URL]:
        rules = [*page.robots, *(tag.attrs.sget("content") for tag in page.tree.css("meta[name=robots i]"))]
        if any(map(_NOFOLLOW.search, rules)):
            return
        origin, whole = str(page.base.origin()), str(page.base)
        if len(self._written) > MAX_LINKS:
            self._written.clear()
        for anchor in page.tree.css("a[href]:not([rel~=nofollow i]), area[href]"):
            href = anchor.attrs.sget("href").partition("#")[0]
            # Most links are on every page, and parsing them anew would take most of the time.
            written = origin if href.startswith(("/", "http://", "https://")) else whole, href
            if written not in self._written:
                self._written.add(written)
                try:
                    yield parse_url(href, page.base)
                except SkillError:
                    continue  # Such as mailto:


def _site_of(url: URL) -> tuple[str | None, int | None]:
    """The same over http and https."""
    return url.raw_host, None if url.is_default_port() else url.port


def _page_key(url: URL) -> tuple[object, ...]:
    return _site_of(url), url.path_safe, *sorted(url.query_string.split("&"))


def _matches(url: URL, patterns: list[str]) -> bool:
    """A pattern without a * matches any URL that holds it."""
    for pattern in patterns:
        glob = re.sub(r"[?\[]", r"[\g<0>]", pattern if "*" in pattern else f"*{pattern}*")
        if any(fnmatchcase(text, glob) for text in (url.path_qs, url.raw_path_qs, str(url))):
            return True
    return False
