"""What a server answered."""

from dataclasses import dataclass
from functools import cached_property
from http.client import responses
from typing import Any, Self

import msgspec
from aiohttp import ClientResponse
from w3lib.encoding import html_to_unicode
from yarl import URL

from skillyard import Redactor, SkillExecutionError

HTML_TYPES = ("text/html", "application/xhtml+xml")
_TEXT_ENDINGS = ("json", "xml", "javascript", "yaml", "toml", "urlencoded", "csv")


@dataclass
class Response:
    """What `Client.request` gives. In `url`, `headers`, `text` and `json()`, a secret reads `[secret]`."""

    location: URL
    """Where it came from."""
    head: ClientResponse
    hide: Redactor
    body: bytes = b""

    @property
    def url(self) -> str:
        return self.hide(str(self.location))

    @property
    def status(self) -> int:
        return self.head.status

    @cached_property
    def content_type(self) -> str:
        written = self.hide(_printable(self.head.headers.get("Content-Type", "")))
        return written.partition(";")[0].strip().lower()

    @property
    def headers(self) -> dict[str, str]:
        """Without cookies, since a session's cookie is as good as the secret that earned it."""
        headers = self.head.headers
        return {
            self.hide(_printable(name)).lower(): self.hide(_printable(", ".join(headers.getall(name))))
            for name in headers
            if name.lower() != "set-cookie"
        }

    @property
    def is_text(self) -> bool:
        return self.content_type.startswith("text/") or self.content_type.endswith(_TEXT_ENDINGS)

    @cached_property
    def source(self) -> str:
        """The decoded body, as it came."""
        declared = self.head.headers.get("Content-Type", "")
        # Or a <meta> that the text only quotes would count.
        if self.content_type.endswith("json") or (
            self.content_type not in ("", *HTML_TYPES) and b"<meta " in self.body[:4096].lower()
        ):
            declared += "; charset=utf-8"
        return html_to_unicode(declared, self.body, url=str(self.location))[1]

    @cached_property
    def text(self) -> str:
        return self.hide(self.source)

    def json(self) -> Any:
        try:
            return self.hide.within(msgspec.json.decode(self.source))
        except (ValueError, RecursionError):
            raise SkillExecutionError(f"{self.url} did not answer with JSON: {self._excerpt()}") from None

    def require_success(self) -> Self:
        if 200 <= self.status < 300:
            return self
        wait = self.headers.get("retry-after")
        raise SkillExecutionError(
            f"{self.url} answered {self.status} {responses.get(self.status, '')}".rstrip()
            + (f", with Retry-After: {wait}" if wait else "")
            + (f": {self._excerpt()}" if self.body and self.content_type not in HTML_TYPES else "."),
            metadata={"status": self.status},
        )

    def _excerpt(self) -> str:
        return " ".join(self.text[:500].split()) + " [cut]" * (len(self.text) > 500)


def _printable(header: str) -> str:
    return header.encode(errors="surrogateescape").decode(errors="replace")
