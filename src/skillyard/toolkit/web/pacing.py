"""Keeps each host's rate limit, and waits as long as a server asks."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from yarl import URL

from skillyard import Context, SkillLimitError, parse_host

from .addresses import host_and_port

DEFAULT_RATE = 5
MAX_WAIT_SECONDS = 20
_RECHECK_SECONDS = 0.25


class LongWaitError(SkillLimitError):
    """The host takes no request for longer than a call should wait."""


class Pacer:
    """Spaces one client's requests. The turns are the host's, so other calls count too."""

    def __init__(self, context: Context, own_hosts: Iterable[str]) -> None:
        """`own_hosts` are those that the operator has named, which have no limit by default."""
        self._context, self._own_hosts = context, list(map(parse_host, own_hosts))
        rates = dict(context.settings.get("rate_limits", {}))
        self._general: float | None = rates.pop("*", None)
        self._rates = [(parse_host(host), host, rate) for host, rate in rates.items()]
        self._queues: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._clear_until: dict[str, float] = {}

    def limit_for(self, url: URL) -> tuple[str, float]:
        """What the URL's requests are counted under, and the seconds between them."""
        target = url.raw_host or "", url.port
        if stated := [(rate, host) for rule, host, rate in self._rates if rule.covers(*target)]:
            rate, host = min(stated)
            return host, 1 / rate
        if self._general is None and any(rule.covers(*target) for rule in self._own_hosts):
            return host_and_port(url), 0
        return (url.raw_host or "").rstrip("."), 1 / (self._general or DEFAULT_RATE)

    async def wait(self, url: URL, crawl_delay: float = 0) -> None:
        if crawl_delay:  # It binds all crawls of the site, and no other request.
            await self._take(url, f"crawl {host_and_port(url)}", crawl_delay)
        await self._take(url, *self.limit_for(url))

    async def _take(self, url: URL, key: str, seconds: float) -> None:
        # One waiter for each call, so that a crawl does not crowd out other callers.
        async with self._queues[key]:
            if not seconds and time.monotonic() < self._clear_until.get(key, 0):
                return
            while wait := await self._context.take_turn(key, seconds):
                if wait > MAX_WAIT_SECONDS:
                    raise LongWaitError(
                        f"{url.host} takes no request for {wait:.0f} more seconds, by its own wish or by "
                        "rate_limits. Try again then."
                    )
                await asyncio.sleep(wait)
            self._clear_until[key] = time.monotonic() + _RECHECK_SECONDS

    async def hold(self, url: URL, seconds: float) -> None:
        key = self.limit_for(url)[0]
        self._clear_until.pop(key, None)
        await self._context.take_turn(key, seconds, force=True)


def retry_after(header: str) -> float | None:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(header)
        return min(max(0.0, mktime_tz(date) - time.time() if date else float(header)), 1e9)
    return None
