"""URLs as people and servers write them. The gateway, not this, decides which addresses may be reached."""

import re
from urllib.parse import urljoin

from yarl import URL

from skillyard import SkillValidationError, address_in

MAX_URL_LENGTH = 16_000
_NOT_IN_HOST = re.compile(r"[\0- \\%]")
_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:(?!\d+(?:[/?#]|$))")


def parse_url(text: str, base: URL | None = None) -> URL:
    """An absolute http or https URL with no fragment. As in a browser, a bare host means https."""
    text = text.strip()
    if len(text) > MAX_URL_LENGTH:
        raise SkillValidationError(f"The URL is longer than {MAX_URL_LENGTH:,} characters.")
    try:
        # yarl's own join undoes the escapes in the base's path.
        url = _as_written(
            urljoin(str(base), text) if base else text if _SCHEME.match(text) else f"https://{text}"
        )
        if url.scheme not in ("http", "https"):
            raise SkillValidationError(f"Only http and https URLs can be fetched, not {url.scheme[:20]}:.")
        if not url.raw_host or not url.port or _NOT_IN_HOST.search(url.raw_host):
            raise ValueError
        if address := address_in(url.raw_host):
            url = url if str(address) == url.raw_host else url.with_host(str(address))
        else:
            str(url.raw_host).encode("idna")  # As the resolver will, which refuses an empty or long label.
    except ValueError:
        raise SkillValidationError(
            "The URL has no valid host and port. Write it whole, such as https://example.com/page."
        ) from None
    if url.raw_user or url.raw_password:
        raise SkillValidationError(
            "A URL cannot hold a user or password. Use api-client with a named secret."
        )
    return url.with_fragment(None)


def _as_written(text: str) -> URL:
    """yarl would undo escapes such as %2F and %3A, and with them the signature of a signed link."""
    if "%" not in text:
        return URL(text)
    return URL(str(URL(text.replace("%", "%25"))).replace("%25", "%"), encoded=True)


def host_and_port(url: URL) -> str:
    return f"{(url.host_subcomponent or '').rstrip('.')}:{url.port}"
