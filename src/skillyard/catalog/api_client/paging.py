"""Follows an API from page to page."""

import time
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from yarl import URL

from skillyard import Context, SkillError, SkillExecutionError, SkillPermissionError, SkillValidationError
from skillyard.toolkit.web.addresses import parse_url
from skillyard.toolkit.web.api import Api, with_query
from skillyard.toolkit.web.client import Client, same_origin
from skillyard.toolkit.web.response import Response

MAX_SECONDS = 200
_USUAL_NEXT = ("next", "next_url", "links.next", "_links.next.href", "paging.next", "@odata.nextLink")


@dataclass(frozen=True)
class Paging:
    """How one API pages, as its caller described it: where its items are, and what comes next."""

    items_path: str | None
    next_path: str | None
    cursor_param: str | None
    page_param: str | None
    offset_param: str | None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.next_path, self.page_param, self.offset_param))) > 1:
            raise SkillValidationError("Pass only one of next_path, page_param and offset_param.")
        if self.cursor_param and not self.next_path:
            raise SkillValidationError(
                "cursor_param needs next_path, which says where a page has the cursor."
            )

    def list_path(self, first_page: Any) -> "Paging":
        """With the place of the first page's only list, so that a later page's other lists are not taken."""
        if self.items_path or not isinstance(first_page, dict):
            return self
        keys = [key for key, value in first_page.items() if isinstance(value, list)]
        return replace(self, items_path=keys[0]) if len(keys) == 1 else self

    def items_of(self, page: Any, is_first: bool = False) -> list[Any]:
        found = _at(page, self.items_path) if self.items_path else page
        if isinstance(found, list):
            return found
        # Many APIs leave out a list that is empty. Some report a failure with the status 200.
        if isinstance(page, dict) and (page.get("error") or page.get("errors")):
            said = msgspec.json.encode(page.get("error") or page["errors"]).decode()[:500]
            raise SkillExecutionError(f"The API gave an error in place of a page: {said}")
        # On the first page, a missing list may be a misspelt items_path. One that is null is not.
        is_null = isinstance(page, dict) and self.items_path in page
        if page == {} or (found is None and (is_null or not is_first)):
            return []
        keys = f" The page has: {', '.join(list(page)[:30])}." if isinstance(page, dict) else ""
        if not is_first:
            raise SkillExecutionError(f"A later page has no list where the first had one.{keys}")
        raise SkillValidationError(f"Set items_path to where a page has its list.{keys}")

    async def first_number(self, api: Api, url: URL, found: list[Any]) -> URL:
        """The first page's URL with its number. Some APIs count from 0, and only asking tells which."""
        if not (found and self.page_param) or self.page_param in url.query:
            return url
        response = await api.send("GET", url.update_query({self.page_param: 1}))
        is_same = response.status < 300 and self.items_of(response.json()) == found
        return url.update_query({self.page_param: int(is_same)})

    def after(self, url: URL, response: Response, page: Any, count: int) -> URL | None:
        if counter := self.page_param or self.offset_param:
            now = url.query.get(counter, "0")
            if not now.isdecimal():
                raise SkillValidationError(f"The query parameter {counter} must be a whole number.")
            return (
                url.update_query({counter: int(now) + (1 if self.page_param else count)}) if count else None
            )
        if self.next_path:
            onward = _at(page, self.next_path)
            if onward is None or onward is False or onward == "":
                return None
            if self.cursor_param:
                return with_query(url, {self.cursor_param: onward})
            if not _is_link(onward):
                raise SkillValidationError(
                    f"{self.next_path} is no URL. If it is a cursor, pass cursor_param."
                )
            return parse_url(onward, response.location)
        for link in response.head.links.values():
            if "next" in str(link.get("rel", "")).lower().split():
                return parse_url(str(link["url"]))
        onward = next(filter(_is_link, (_at(page, path) for path in _USUAL_NEXT)), None)
        return parse_url(onward, response.location) if onward else None


async def collect(
    context: Context,
    address: str,
    query: dict[str, Any] | None,
    headers: dict[str, str] | None,
    secret: str | None,
    paging: Paging,
    max_pages: int,
) -> dict[str, Any]:
    first = with_query(parse_url(address), query)
    url: URL | None = first
    is_counted = bool(paging.page_param or paging.offset_param)
    items: list[Any] = []
    seen: set[int] = set()
    room, deadline = context.settings["max_response_mb"] * (1 << 20), time.monotonic() + MAX_SECONDS
    async with Client(context) as client:
        api = Api(client, secret, headers)
        stopped = ""
        while url and not stopped:
            try:
                if not same_origin(url, first):  # The caller's own headers may be credentials too.
                    raise SkillPermissionError(f"The next page is on another host, {url.origin()}.")
                response = (await api.send("GET", url)).require_success()
                page = None if seen and response.status == 204 else response.json()
                paging = paging if seen else paging.list_path(page)
                found = paging.items_of(page, is_first=not seen)
                # A page that ignores its number may still differ, by a timestamp.
                mark = hash(msgspec.json.encode(found) if is_counted else response.body)
                if mark in seen and found:
                    raise SkillValidationError("The API gave the same page again. Check how it pages.")
                url = paging.after(await paging.first_number(api, url, found), response, page, len(found))
            except SkillError as error:
                if not seen:
                    raise
                stopped = error.message
                break
            url = url and api.without_key(url)
            items += found
            seen.add(mark if found else len(seen))
            room -= len(response.body)
            context.progress(len(seen), None, f"{len(items)} items")
            reached = {
                "max_pages": len(seen) == max_pages,
                "max_response_mb": room <= 0,
                f"{MAX_SECONDS} seconds": time.monotonic() > deadline,
            }
            stopped = next((f"It reached {name}." for name, is_met in reached.items() if is_met and url), "")
        if len(seen) == 1 and not (stopped or is_counted):
            stopped = "No next page was named. If there are more, say how the API pages."
        return {
            "items": items,
            "pages": len(seen),
            "next_url": client.hide(str(url)) if url else None,
            "stopped": client.hide(stopped or "That was the last page."),
        }


def _is_link(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(("http://", "https://", "/", "?"))


def _at(value: Any, path: str) -> Any:
    if isinstance(value, dict) and path in value:
        return value[path]
    for step in path.split("."):
        if isinstance(value, list) and step.removeprefix("-").isdecimal():
            value = value[int(step)] if -len(value) <= int(step) < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value
