"""Answers a worker's lookups, which come as DNS.

A granted name gets an address that stands for it, so that a later `connect` tells which name was meant. No
question is passed on as it was asked, so a name that is not granted cannot carry data out.
"""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from ipaddress import IPv4Address, IPv4Network
from typing import TypeAlias

import dns.exception
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

Find: TypeAlias = Callable[[str], Awaitable[str | None]]
"""Gives the IPv4 address for a name, or None if it is not to resolve."""

STAND_INS = IPv4Network("198.18.0.0/15")
"""Set aside for benchmarks by RFC 2544, so no real host is there."""
_HOST_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")


class NameTable:
    """The addresses that stand for the names which one worker has looked up."""

    def __init__(self) -> None:
        self._addresses: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._count = 0

    def address_for(self, name: str) -> str:
        if name not in self._addresses:
            self._count += 1
            address = str(STAND_INS[self._count % STAND_INS.num_addresses])
            self._addresses.pop(self._names.get(address, ""), None)
            self._addresses[name], self._names[address] = address, name
        return self._addresses[name]

    def name_at(self, address: str) -> str | None:
        return self._names.get(address)


async def serve_packets(connection: socket.socket, find: Find) -> None:
    """For a program that asks over UDP."""
    loop = asyncio.get_running_loop()
    with connection, suppress(OSError, dns.exception.DNSException):
        connection.setblocking(False)
        while query := await loop.sock_recv(connection, 4096):
            await loop.sock_sendall(connection, (await _answer(query, find)).to_wire())


async def serve_stream(connection: socket.socket, find: Find) -> None:
    reader, writer = await asyncio.open_connection(sock=connection)
    with closing(writer), suppress(OSError, EOFError, dns.exception.DNSException):
        while True:
            query = await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
            writer.write((await _answer(query, find)).to_wire(prepend_length=True))
            await writer.drain()


async def _answer(asked: bytes, find: Find) -> dns.message.Message:
    await asyncio.sleep(0)  # Questions that never stop coming would hold up the host, and its timeouts.
    query = dns.message.from_wire(asked, question_only=True)
    answer = dns.message.make_response(query, recursion_available=True)
    for question in query.question[:1]:
        name = question.name.to_text(omit_final_dot=True).lower()
        is_for_a_host = question.rdtype in (dns.rdatatype.A, dns.rdatatype.AAAA)
        if not (address := is_for_a_host and _HOST_NAME.fullmatch(name) and await find(name)):
            answer.set_rcode(dns.rcode.NXDOMAIN)
        elif question.rdtype == dns.rdatatype.A:
            answer.answer.append(dns.rrset.from_text(question.name, 0, "IN", "A", str(IPv4Address(address))))
    return answer
