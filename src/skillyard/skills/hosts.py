"""Hosts as an operator names them."""

import re
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple, TypeAlias

Address: TypeAlias = IPv4Address | IPv6Address

_HOST_AND_PORT = re.compile(
    r"(?:\[(?P<six>[0-9a-f:.]+)\]|(?P<wildcard>\*\.)?(?P<name>[\w-][\w.-]*))(?::(?P<port>\d{1,5}))?"
)


class HostRule(NamedTuple):
    """A name, `*.` and a domain, or a range of addresses. With no port it covers all ports."""

    host: str | IPv4Network | IPv6Network
    port: int | None = None

    def covers(self, host: str, port: int | None = None) -> bool:
        """`host` is an address, or a name in lower-case ASCII. With no `port`, any will do."""
        if port is not None and self.port not in (None, port):
            return False
        if not isinstance(self.host, str):
            return (address := address_in(host)) is not None and address in self.host
        name = host.rstrip(".")
        return name.endswith(self.host[1:]) if self.host.startswith("*") else name == self.host

    def endpoint(self) -> tuple[str, int]:
        """For a rule that `origin_of` has made."""
        return str(self.host).partition("/")[0], self.port or 443

    def __str__(self) -> str:
        is_one_address = not isinstance(self.host, str) and self.host.num_addresses == 1
        return with_port(str(self.host).partition("/")[0] if is_one_address else str(self.host), self.port)


def parse_host(text: str) -> HostRule:
    """A name, `*.` and a domain, or an address, each with or without a port; or a range of addresses."""
    written = _HOST_AND_PORT.fullmatch(text := text.strip().lower())
    host = written["six"] or written["name"].rstrip(".") if written else text
    port = int(written["port"]) if written and written["port"] else None
    wildcard = (written and written["wildcard"]) or ""
    if port is None or 0 < port < 1 << 16:
        with suppress(ValueError):
            return HostRule(ip_network(wildcard + host, strict=False), port)
        if written and written["name"] and not address_in(host):
            with suppress(UnicodeError):
                return HostRule(wildcard + host.encode("idna").decode(), port)
    raise ValueError(
        f"{text!r} is not a host. Write a name, an address or a range, with no scheme or path, such as "
        "localhost:8080, *.example.com or 10.1.0.0/16."
    )


def origin_of(url: str) -> HostRule:
    """The host and port of an http or https URL. As in a browser, a bare host means https."""
    from urllib.parse import urlsplit

    with suppress(ValueError):
        parts = urlsplit(url.strip() if "://" in url else f"https://{url.strip()}")
        if parts.scheme in ("http", "https") and parts.hostname:
            return parse_host(
                with_port(parts.hostname, parts.port or (80 if parts.scheme == "http" else 443))
            )
    # The text is not repeated, since a URL can hold a key.
    raise ValueError("it is no http or https address. Write it whole, such as https://api.example.com")


def with_port(host: str, port: int | None) -> str:
    if port is None:
        return host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@lru_cache(256)
def address_in(host: str) -> Address | None:
    """The address that a host spells, in any way that a resolver would accept, such as 0x7f.1."""
    from socket import inet_aton

    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError, ValueError):
        return IPv4Address(inet_aton(host.rstrip(".")))
    return None
