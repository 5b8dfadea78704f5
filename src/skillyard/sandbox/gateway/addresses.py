"""The one address check. Nothing here touches the network."""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_network

from skillyard.skills.hosts import Address, HostRule, address_in, with_port

WEB_PORTS = (80, 443)
"""On these a client speaks TLS or HTTP, and so says which site it wants."""
_NAT64 = ip_network("64:ff9b::/96")
_UNICAST = ip_network("2000::/3")
_ISATAP = (0x00005EFE, 0x02005EFE)
# What `is_global` misses in some versions of Python, and Azure's host agent, which has a public number.
_SPECIAL = tuple(
    map(
        ip_network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16", "2001::/23", "2002::/16", "3fff::/20")
    )
)
_PRIVATE_DOMAINS = (
    *(".localhost", ".local", ".localdomain", ".internal", ".intranet"),
    *(".home.arpa", ".home", ".lan", ".corp"),
)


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


def is_next_door(address: Address, own: Address) -> bool:
    """Whether a public address is this machine's `own`, or lies on its IPv6 link, as a home's devices do.

    No firewall stands in between, so such a host is as private as one on loopback.
    """
    return address in ip_network((own, 64 if own.version == 6 else 32), strict=False)


def is_private_name(name: str) -> bool:
    """Nobody on the internet can own such a name, so to grant it is to grant a private host."""
    return "." not in name or name.endswith(_PRIVATE_DOMAINS)


@dataclass(frozen=True)
class HostGrants:
    """Where one pack's workers may connect."""

    pack: str
    public: bool = False
    hosts: tuple[HostRule, ...] = ()
    """A name among these leads to a private address only if the name is private, or the address is here."""
    trusted: tuple[HostRule, ...] = ()
    """A name among these may lead anywhere."""
    services: tuple[HostRule, ...] = ()
    """Trusted too: those that the operator has set up for a built-in, such as a model endpoint."""
    builtin: bool = False

    def rules(self) -> tuple[HostRule, ...]:
        return *self.hosts, *self.trusted, *self.services

    def names(self, host: str, port: int) -> bool:
        return any(rule.covers(host, port) for rule in self.rules())

    def admits(self, host: str, port: int | None = None) -> bool:
        """Whether a name may be looked up at all."""
        return self.public or any(rule.covers(host, port) for rule in self.rules())

    def allows(self, host: str, port: int, address: Address | None) -> bool:
        """`address` is where the host leads, or None where only a company's proxy can know that."""
        if any(rule.covers(host, port) for rule in (*self.trusted, *self.services)):
            return True
        if not self.admits(host, port):
            return False
        if is_public(address) if address else not is_private_name(host):
            return True
        if address and self.names(str(address), port):
            return True
        return is_private_name(host) and any(rule.covers(host, port) for rule in self.hosts)

    def refusal(self, host: str, port: int | None, address: Address | None = None) -> str:
        """Names the host, and the flag that grants it."""
        target = with_port(host, port)
        if self.builtin and self.public:
            return (
                f"{host} is a private, loopback or link-local address, which the web skills do not reach. "
                f"The operator can allow it with --allow-host {target}."
            )
        if self.builtin:
            return f"{self.pack} may not reach {target}, and no flag changes that for a built-in."
        if address and not (address_in(host) or is_private_name(host)):
            return (
                f"{host} leads to the private address {address}, which {self.pack} may not reach. The "
                f"operator can grant it with --allow-network {self.pack}:{with_port(str(address), port)}."
            )
        return (
            f"{self.pack} may not reach {target}. "
            f"The operator can grant it with --allow-network {self.pack}:{target}."
        )
