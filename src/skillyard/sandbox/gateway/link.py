"""One worker's way through the gateway."""

import asyncio
import errno
import socket
import sys
from collections.abc import Coroutine
from contextlib import suppress
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any

from skillyard.sandbox.gateway.access import NetworkAccess, Traffic
from skillyard.sandbox.gateway.addresses import WEB_PORTS, HostGrants
from skillyard.sandbox.gateway.dialing import (
    Connection,
    Dialer,
    connected_pair,
    names_in_hosts_file,
    no_address,
)
from skillyard.sandbox.gateway.granting import callers_grants
from skillyard.sandbox.gateway.proxies import is_localhost, proxy_for
from skillyard.sandbox.gateway.trust import Trust
from skillyard.skills.call import Call
from skillyard.skills.errors import SkillError, SkillLimitError, SkillPermissionError
from skillyard.skills.hiding import HiddenStream, Redactor
from skillyard.skills.hosts import Address, address_in, with_port

if TYPE_CHECKING:
    from skillyard.sandbox.gateway.door import ProxyDoor
    from skillyard.sandbox.gateway.lookups import NameTable
    from skillyard.sandbox.gateway.relay import Target
    from skillyard.sandbox.gateway.upstream import Upstreams

GATEWAY = "(gateway)"
"""A call to this name is a question of the guarded client's. No skill can have it."""
DNS_PORT = 53
MAX_OPEN_CONNECTIONS = 128
"""Of those that the host itself holds for one worker. Each takes two of the host's descriptors."""
_ALWAYS_ALLOWED = 8
"""Also while other workers hold all that the host can spare."""
_MAX_REMEMBERED_FAILURES = 1000


class Link:
    """Answers one worker's lookups and connections, and notes them for the call that it is running.

    The spawner makes one for every worker, so it does nothing until the worker first connects.
    """

    def __init__(
        self, dialer: Dialer, trust: Trust, access: NetworkAccess, variables: dict[str, str], hide: Redactor
    ) -> None:
        self.dialer, self.trust, self.access = dialer, trust, access
        self.variables = variables
        """All that the worker gets from its grants: real values, stand-ins, and whom to trust."""
        self.hide = hide
        """Knows the real values that the worker was given."""
        self.user_id: str | None = None
        self._is_confined = True
        self.also_for: list[Call] = []
        """The calls that a shared server is working on. A connection counts for all of them."""
        self._own_access = access
        self._callers_grants: list[HostGrants] = []
        self._call: Call | None = None
        self._failures: dict[str, SkillError] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._names: NameTable | None = None
        self._upstreams: Upstreams | None = None
        self._door: ProxyDoor | None = None

    def attach(self, call: Call) -> None:
        """What the worker does from now on counts as this call's."""
        self._call, self.user_id = call, call.user_id
        self.access = call.network or self._own_access
        self._callers_grants = callers_grants(self.dialer.grants, call)
        self._failures.clear()
        if self.hide and not call.hiding:
            call.hiding = HiddenStream(self.hide)

    def without_a_wall(self) -> dict[str, str]:
        """For a worker that cannot be confined: variables that lead its programs here, if it has keys."""
        self._is_confined = False
        names = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
        return dict.fromkeys(names, self.door.url) | {"NODE_USE_ENV_PROXY": "1"} if self.access.keys else {}

    def close(self) -> None:
        self._call = None
        for task in self._tasks:
            task.cancel()
        if self._upstreams:
            self._upstreams.close()

    async def connect(self, written: str, port: int, is_udp: bool) -> socket.socket:
        """For a confined worker's `connect`. Raises the OSError that the worker is to get."""
        address = ip_address(written.partition("%")[0])
        address = getattr(address, "ipv4_mapped", None) or address
        if address.is_unspecified:
            address = ip_address("127.0.0.1" if address.version == 4 else "::1")
        try:
            if is_udp or (port == DNS_PORT and address.is_loopback):
                return self._open_lookups(is_udp)
            if (database := self.access.database) and (str(address), port) == database.address:
                with suppress(SkillError):  # The worker hears of that when it signs in.
                    self.note(database.label)
                return (await self.dialer.connect([], str(address), port)).socket
            is_stand_in = self._names and self._names.name_at(str(address))
            return await self.open(self._name_at(address, port), port, "" if is_stand_in else str(address))
        except SkillPermissionError:
            # A program that waits for its own server to listen must hear what it would hear anywhere.
            raise OSError(errno.ECONNREFUSED if address.is_loopback else errno.EACCES, "") from None
        except SkillError as error:
            number = getattr(error.__cause__, "errno", errno.EHOSTUNREACH)
            raise OSError(number or errno.ECONNREFUSED, "") from None

    async def open(self, host: str, port: int, alias: str = "") -> socket.socket:
        """A socket for the worker. It leads straight to the host, unless the gateway must read along."""
        has_key = any(key.rule.covers(host, port) for key in self.access.keys)
        try:
            if has_key and self.upstreams.has_idle(host, port) and not self._callers_grants:
                first = None
                self.note(with_port(host, port))
            else:
                first = await self.dial(host, port)
                if not (has_key or first.forwarder or self._is_held_to_its_site(host, port, first)):
                    return first.socket
            from skillyard.sandbox.gateway.relay import Relay

            near, far = self._pair(first)
        except SkillError as error:
            self.note_failure(host, port, error)
            raise
        self.start(Relay(self, self.target_for(host, port, alias), first).serve(near), near, first)
        return far

    def target_for(self, host: str, port: int, alias: str = "") -> "Target":
        from skillyard.sandbox.gateway.relay import Target

        names = {host, alias or host} | ({"localhost"} if host in ("127.0.0.1", "::1") else set())
        keys = [key for key in self.access.keys if key.rule.covers(host)]
        return Target(host, port, frozenset(names), keys, any(key.rule.covers(host, port) for key in keys))

    async def dial(self, host: str, port: int) -> Connection:
        connection = await self.dialer.connect(self._grants_for(host, port), host, port)
        self._failures.pop(host, None)
        self.note(with_port(host, port))
        return connection

    @property
    def upstreams(self) -> "Upstreams":
        if self._upstreams is None:
            from skillyard.sandbox.gateway.upstream import Upstreams

            self._upstreams = Upstreams(self.dial, self.trust)
        return self._upstreams

    @property
    def door(self) -> "ProxyDoor":
        if self._door is None:
            from skillyard.sandbox.gateway.door import ProxyDoor

            self._door = ProxyDoor(self)
        return self._door

    def note_failure(self, host: str, port: int | None, error: SkillError) -> None:
        if len(self._failures) >= _MAX_REMEMBERED_FAILURES:
            self._failures.clear()
        self._failures[host] = error
        self.note(with_port(host, port), error)

    def answer_client(self, question: Any) -> dict[str, Any]:
        """For the guarded client: how to use this gateway, or why a connection to a host has failed."""
        if host := isinstance(question, dict) and question.get("why"):
            address = str(host)
            for name in (address, *names_in_hosts_file(address), *["127.0.0.1"] * is_localhost(address)):
                if error := self._failures.get(name):
                    raise type(error)(error.message)
            return {}
        return {
            "own_hosts": list(map(str, self.access.grants.rules())),
            "secrets": dict(self.access.named),
            "stand_ins": [key.stand_in for key in self.access.keys],
            "authority": self.trust.authority.pem if self.access.keys else "",
            "proxy": "" if self._is_confined else self.door.url,
        }

    def start(
        self, work: Coroutine[Any, Any, None], near: socket.socket, far: Connection | None = None
    ) -> None:
        """Run `work` until the worker ends. It closes the sockets itself, once it has started."""
        has_started = False

        async def run() -> None:
            nonlocal has_started
            has_started = True
            await work

        def forget(task: "asyncio.Task[None]") -> None:
            self._tasks.discard(task)
            self.dialer.held_connections -= 1
            if not has_started:
                work.close()
                for unused in (near, *([far.socket] if far else [])):
                    unused.close()

        self._tasks.add(task := asyncio.create_task(run()))
        self.dialer.held_connections += 1
        task.add_done_callback(forget)

    def _pair(
        self, first: Connection | None, for_packets: bool = False
    ) -> tuple[socket.socket, socket.socket]:
        can_spare = self.dialer.held_connections < _most_for_all_workers()
        with suppress(OSError):
            if len(self._tasks) < (MAX_OPEN_CONNECTIONS if can_spare else _ALWAYS_ALLOWED):
                # Unlike a real UDP socket, one of a pair can send only to the other.
                return socket.socketpair(type=socket.SOCK_SEQPACKET) if for_packets else connected_pair()
        if first:
            first.socket.close()
        raise SkillLimitError(
            f"{self.access.grants.pack} may hold {MAX_OPEN_CONNECTIONS} connections through the gateway at "
            "once, if the host has descriptors for them. Close some first."
        )

    def _is_held_to_its_site(self, host: str, port: int, connection: Connection) -> bool:
        """A CDN or a company's ingress serves other sites at the same address, and on other ports too."""
        limiting = [one for one in self._grants_for(host, port) if connection.is_private or not one.public]
        if not limiting or address_in(host) or is_localhost(host):
            return False
        return port in WEB_PORTS or not all(
            any(rule.port and rule.covers(host, port) for rule in grants.rules()) for grants in limiting
        )

    def _grants_for(self, host: str, port: int | None) -> list[HostGrants]:
        """A service that the operator has set up for a built-in is open to callers that have the internet."""
        own = self.access.grants
        is_service = any(rule.covers(host, port) for rule in own.services)
        return [own, *(grants for grants in self._callers_grants if not (is_service and grants.public))]

    def _name_at(self, address: Address, port: int) -> str:
        """The name by which the worker came to an address: from our own answers, or from /etc/hosts."""
        if name := self._names and self._names.name_at(str(address)):
            return name
        rules = self.access.grants.rules()
        names = [*names_in_hosts_file(str(address)), str(address)]
        names += ["127.0.0.1"] * (str(address) == "::1")  # A client may try `localhost` there alone.
        for candidates in ([key.rule for key in self.access.keys], rules):
            for name in names:
                if any(rule.covers(name, port) for rule in candidates):
                    return name
        return "127.0.0.1" if str(address) == "::1" else str(address)

    def _open_lookups(self, is_udp: bool) -> socket.socket:
        from skillyard.sandbox.gateway.lookups import NameTable, serve_packets, serve_stream

        self._names = self._names or NameTable()
        near, far = self._pair(None, is_udp)
        self.start((serve_packets if is_udp else serve_stream)(near, self._look_up), near)
        return far

    async def _look_up(self, name: str) -> str | None:
        if is_localhost(name):
            return "127.0.0.1"
        try:
            for grants in self._grants_for(name, None):
                if not grants.admits(name):
                    raise SkillPermissionError(grants.refusal(name, None))
            if not (proxy_for(self.dialer.config, name, 443) or await self.dialer.resolve(name)):
                raise no_address(name)
        except SkillError as error:
            self.note_failure(name, None, error)
            return None
        return self._names.address_for(name) if self._names else None

    def note(self, target: str, error: SkillError | None = None) -> None:
        running = filter(None, [self._call, *self.also_for])
        for call in {above for each in running for above in each.with_callers()}:
            if call.attempt.state != "over":
                call.traffic = call.traffic or Traffic()
                call.traffic.note(target, error)


def _most_for_all_workers() -> int:
    """Their connections get a quarter of the host's descriptors."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit // 8
