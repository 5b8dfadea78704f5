"""Which URLs and addresses may be reached. Nothing here touches the network."""

import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TypeAlias
from urllib.parse import urljoin

from yarl import URL

from skillyard import HostRule, SkillPermissionError, SkillValidationError, parse_host

Address: TypeAlias = IPv4Address | IPv6Address

MAX_URL_LENGTH = 16_000
_NAT64 = ip_network("64:ff9b::/96")
_UNICAST = ip_network("2000::/3")
_ISATAP = (0x00005EFE, 0x02005EFE)
# What `is_global` misses in some versions of Python, and Azure's host agent, which has a public number.
_SPECIAL = tuple(
    map(
        ip_network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16", "2001::/23", "2002::/16", "3fff::/20")
    )
)
_NOT_IN_HOST = re.compile(r"[\0- \\%]")
_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:(?!\d+(?:[/?#]|$))")


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        embedded = IPv4Address(int(address) & 0xFFFFFFFF)
        if address.ipv4_mapped or address in _NAT64:
            return is_public(embedded)
        if address not in _UNICAST or (
            (int(address) >> 32) & 0xFFFFFFFF in _ISATAP and not is_public(embedded)
        ):
            return False
    return address.is_global and not address.is_multicast and not any(address in each for each in _SPECIAL)


@lru_cache(256)
def address_in(host: str) -> Address | None:
    """The address that a host spells, in any way that a resolver would accept, such as 0x7f.1."""
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host.rstrip(".")))
    return None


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


def names(rule: HostRule, url: URL, address: Address | None = None) -> bool:
    """Whether a rule covers the URL's host, or the address that it led to."""
    if rule.port not in (None, url.port):
        return False
    if isinstance(rule.host, str):
        return rule.host in ((url.host or "").rstrip("."), (url.raw_host or "").rstrip("."))
    address = address or address_in(url.raw_host or "")
    return address is not None and address in rule.host


class Guard:
    def __init__(self, allowed: Iterable[str]) -> None:
        self._rules = [parse_host(host) for host in allowed]

    def is_named(self, url: URL, address: Address | None = None) -> bool:
        return any(names(rule, url, address) for rule in self._rules)

    def check(self, url: URL, address: Address) -> None:
        if not (self.is_named(url, address) or is_public(address)):
            raise SkillPermissionError(
                f"{url.host} is a private, loopback or link-local address, which the web skills do not "
                f"reach. The operator can allow it with --allow-host {host_and_port(url)}."
            )


def host_and_port(url: URL) -> str:
    return f"{(url.host_subcomponent or '').rstrip('.')}:{url.port}"
