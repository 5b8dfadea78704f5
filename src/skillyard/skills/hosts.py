"""Hosts as an operator names them."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import NamedTuple

_HOST_AND_PORT = re.compile(r"(?:\[(?P<six>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::(?P<port>\d{1,5}))?")


class HostRule(NamedTuple):
    host: str | IPv4Network | IPv6Network
    port: int | None = None


def parse_host(text: str) -> HostRule:
    """A name or an address, with or without a port, or a range of addresses."""
    written = _HOST_AND_PORT.fullmatch(text := text.strip().lower())
    host = written["six"] or written["name"].rstrip(".") if written else text
    port = int(written["port"]) if written and written["port"] else None
    try:
        return HostRule(ip_network(host, strict=False), port)
    except ValueError:
        if written and written["name"]:
            return HostRule(host, port)
    raise ValueError(
        f"{text!r} is not a host. Write a name, an address or a range, with no scheme or path, such as "
        "localhost:8080 or 10.1.0.0/16."
    )
