"""A company's proxy, from the config or from the operator's variables."""

import os
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from skillyard.skills.config import SkillsConfig
from skillyard.skills.config_variables import with_variables
from skillyard.skills.errors import SkillUnavailableError
from skillyard.skills.hosts import HostRule, address_in, parse_host


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    login: bytes = field(repr=False)
    """The whole `Proxy-Authorization` line, or nothing."""


def proxy_url_for(config: SkillsConfig, host: str, port: int) -> str:
    """Nothing where the connection is direct, as it always is to this machine itself."""
    address = address_in(host)
    if config.proxy == "none" or (address.is_loopback if address else is_localhost(host)):
        return ""
    names = {80: ("http", "all", "https"), 443: ("https", "all")}.get(port, ("https", "all", "http"))
    url = with_variables(config.proxy) or next(
        filter(None, (_variable(f"{name}_proxy") for name in names)), ""
    )
    if not isinstance(url, str):
        raise SkillUnavailableError(f"proxy needs the variable {url['env']}. Set it where Skillyard starts.")
    exceptions = [*config.no_proxy, *_variable("no_proxy").replace(",", " ").split()] if url else []
    if not url or any(_is_excepted(entry, host, port) for entry in exceptions):
        return ""
    return url if "://" in url else f"http://{url}"


def proxy_for(config: SkillsConfig, host: str, port: int) -> Proxy | None:
    if not (url := proxy_url_for(config, host, port)):
        return None
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme == "http" and parts.hostname:
            pair = b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode())
            login = b"Proxy-Authorization: Basic %b\r\n" % pair if parts.username else b""
            return Proxy(parts.hostname, parts.port or 80, login)
    raise SkillUnavailableError(
        "The proxy must be written http://[USER:PASSWORD@]HOST:PORT, in HTTPS_PROXY or the config's proxy. "
        "To connect directly, set proxy: none."
    )


def is_localhost(name: str) -> bool:
    return name == "localhost" or name.endswith(".localhost")


def _variable(name: str) -> str:
    return (os.environ.get(name) or os.environ.get(name.upper(), "")).strip()


def _is_excepted(entry: str, host: str, port: int) -> bool:
    """As curl reads NO_PROXY: a domain covers its subdomains too."""
    with suppress(ValueError):
        rule = parse_host(entry.lstrip("*."))
        return rule.covers(host, port) or HostRule(f"*.{rule.host}", rule.port).covers(host, port)
    return entry == "*"
