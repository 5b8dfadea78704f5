"""Looks up names and opens connections, directly or through a company's proxy."""

import asyncio
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address

from skillyard.sandbox.gateway.addresses import HostGrants, is_next_door, is_private_name, is_public
from skillyard.sandbox.gateway.proxies import Proxy, is_localhost, proxy_for
from skillyard.skills.errors import SkillExecutionError, SkillPermissionError
from skillyard.skills.grants import Grants
from skillyard.skills.hosts import Address, address_in, with_port

CONNECT_SECONDS = 10
HOSTS_FILE = "/etc/hosts"
_NEXT_ADDRESS_SECONDS = 0.25
_LOOKUP_BEHIND_PROXY_SECONDS = 2
_REMEMBER_SECONDS = 10
_MAX_REMEMBERED = 1000
_MAX_PROXY_ANSWER = 16_000
_LOOPBACK = [ip_address("127.0.0.1"), ip_address("::1")]


@dataclass
class Connection:
    socket: socket.socket
    is_private: bool
    """Whether it leads to a private host, which the operator must then have named."""
    forwarder: Proxy | None = None
    """Set where the socket leads to a proxy that takes plain HTTP requests, and not to the host."""


class Dialer:
    """One for each runtime. It connects to the very addresses that it has checked."""

    def __init__(self, grants: Grants) -> None:
        self.grants, self.config = grants, grants.config
        self.held_connections = 0
        """How many the host itself holds, for all workers together."""
        self._known: dict[str, tuple[float, asyncio.Future[list[Address]]]] = {}
        # Slow lookups must not hold up the threads that the rest of the host shares.
        self._threads = ThreadPoolExecutor(32, "skillyard-lookup")

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    async def resolve(self, host: str) -> list[Address]:
        """Empty where the name has no address."""
        if address := address_in(host):
            return [address]
        if is_localhost(host):
            return _LOOPBACK
        until, lookup = self._known.get(host, (0, None))
        if lookup is None or until < time.monotonic():
            if len(self._known) >= _MAX_REMEMBERED:
                self._known.clear()
            lookup = asyncio.get_running_loop().run_in_executor(self._threads, look_up, host)
            self._known[host] = time.monotonic() + _REMEMBER_SECONDS, lookup
        return lookup.result() if lookup.done() else await asyncio.shield(lookup)

    async def connect(self, grants: Sequence[HostGrants], host: str, port: int) -> Connection:
        """Every one of `grants` must allow it. Raises SkillPermissionError, or another SkillError."""
        for granted in grants:
            if not granted.admits(host, port):
                raise SkillPermissionError(granted.refusal(host, port))
        if proxy := proxy_for(self.config, host, port):
            return await self._through(proxy, grants, host, port)
        if not (found := await self.resolve(host)):
            raise no_address(host)
        allowed = [one for one in found if all(granted.allows(host, port, one) for granted in grants)]
        if not allowed:
            _check(grants, host, port, found[0])
        opened, address = await _first_to_answer(allowed, port, with_port(host, port))
        is_private = not is_public(address)
        # Only a connection tells from which of this machine's addresses a host is reached.
        if not is_private and is_next_door(address, ip_address(opened.getsockname()[0])):
            for granted in grants:
                if not (granted.names(host, port) or granted.names(str(address), port)):
                    opened.close()
                    raise SkillPermissionError(granted.refusal(host, port, address))
        return Connection(opened, is_private)

    async def _through(self, proxy: Proxy, grants: Sequence[HostGrants], host: str, port: int) -> Connection:
        found: list[Address] = []
        with suppress(TimeoutError):  # Behind many proxies, outside names do not resolve.
            found = await asyncio.wait_for(self.resolve(host), _LOOKUP_BEHIND_PROXY_SECONDS)
        for address in found:  # The proxy may choose any of them.
            _check(grants, host, port, address)
        if not found:
            _check(grants, host, port, None)
        is_private = not any(map(is_public, found)) if found else is_private_name(host)
        label = f"The proxy {with_port(proxy.host, proxy.port)}"
        addresses, target = await self.resolve(proxy.host), with_port(host, port)
        # Proxies commonly open tunnels only to port 443, and forward plain HTTP to the others.
        if port != 80:
            tunnel, _ = await _first_to_answer(addresses, proxy.port, label)
            status = ""
            try:
                status = await _ask_for_tunnel(tunnel, proxy, target)
            finally:
                if not status.startswith("2"):
                    tunnel.close()
            if status.startswith("2"):
                return Connection(tunnel, is_private)
            if port == 443 or status not in ("403", "405"):
                fix = " Put USER:PASSWORD@ in its URL." if status == "407" else ""
                raise SkillExecutionError(f"{label} answered {status or 'nothing'} for {target}.{fix}")
        return Connection((await _first_to_answer(addresses, proxy.port, label))[0], is_private, proxy)


def look_up(name: str) -> list[Address]:
    """By the host machine's own resolver."""
    try:
        found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return [*dict.fromkeys(ip_address(entry[4][0]) for entry in found)]


def names_in_hosts_file(address: str) -> list[str]:
    """A worker reads that file itself, so the gateway never hears which of these names it meant."""
    names = ["localhost"] if address in ("127.0.0.1", "::1") else []
    with suppress(OSError), open(HOSTS_FILE, errors="replace") as file:
        rows = [line.partition("#")[0].lower().split() for line in file if address in line]
        names += [name for row in rows if row[:1] == [address] for name in row[1:]]
    return names


def no_address(host: str) -> SkillExecutionError:
    return SkillExecutionError(f"{host} has no address. Check the name.")


def connected_pair() -> tuple[socket.socket, socket.socket]:
    """Both ends of a TCP connection. A Unix socket would refuse the options that clients set on it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        far = socket.socket()
        far.connect(listener.getsockname())
        while (accepted := listener.accept())[1] != far.getsockname():
            accepted[0].close()  # Another program was quicker.
    for end in (accepted[0], far):
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        end.setblocking(False)
    return accepted[0], far


def _check(grants: Sequence[HostGrants], host: str, port: int, address: Address | None) -> None:
    for granted in grants:
        if not granted.allows(host, port, address):
            raise SkillPermissionError(granted.refusal(host, port, address))


async def _first_to_answer(addresses: list[Address], port: int, label: str) -> tuple[socket.socket, Address]:
    """Tries the next address while a slow one is still silent, as RFC 8305 describes."""
    from aiohappyeyeballs import start_connection

    families = {4: socket.AF_INET, 6: socket.AF_INET6}
    choices = [
        (families[one.version], socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (str(one), port))
        for one in addresses
    ]
    try:
        if not choices:
            raise ConnectionRefusedError
        async with asyncio.timeout(CONNECT_SECONDS):
            opened = await start_connection(choices, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
        with suppress(OSError):
            opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return opened, ip_address(opened.getpeername()[0])
        opened.close()
        raise ConnectionResetError
    except OSError as error:
        raise SkillExecutionError(f"{label} cannot be reached. Check the host and port.") from error


async def _ask_for_tunnel(tunnel: socket.socket, proxy: Proxy, target: str) -> str:
    """Gives the proxy's status, or nothing if it breaks off."""
    loop, answer = asyncio.get_running_loop(), b""
    request = b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n%b\r\n" % (target.encode(), target.encode(), proxy.login)
    with suppress(OSError):
        async with asyncio.timeout(2 * CONNECT_SECONDS):
            await loop.sock_sendall(tunnel, request)
            # Byte by byte, since what follows the head is the host's greeting, which the worker must get.
            while len(answer) < _MAX_PROXY_ANSWER and (byte := await loop.sock_recv(tunnel, 1)):
                if (answer := answer + byte).endswith((b"\r\n\r\n", b"\n\n")):
                    return answer[9:12].decode() if answer[9:12].isdigit() else ""
    return ""
