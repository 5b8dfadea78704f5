"""Fuzz targets for what a worker sends to the gateway. tests/fuzz.py runs them."""

import asyncio
import socket
import struct
from types import SimpleNamespace

from fuzz_inputs import damaged, soup

from skillyard.sandbox.gateway.http import Messages, ProtocolError
from skillyard.sandbox.gateway.lookups import serve_stream

BODY = ["a", "\r\n", "0\r\n\r\n", "GET /hidden HTTP/1.1\r\n\r\n", "\0", "é"]
NOT_HTTP = [b"", b"\r", b"\n", b"\0", b" ", b":", b"\xff", b"f" * 20, b"\r\nContent-Length: 1\r\n"]
NOT_HTTP += [b"\r\nTransfer-Encoding: chunked\r\n", b"\r\nConnection: upgrade\r\nUpgrade: h2c\r\n"]


def request(random, may_offer_http2):
    """Its bytes, and the method, target, note and body that they stand for."""
    method, target = random.choice(["GET", "POST", "PUT"]), "/" + soup(random, [*"a/?=&", "%0d%0a"])
    note, parts = "n" + soup(random, [*"a:,;é"]), [soup(random, BODY, 3).encode() for _ in range(2)]
    head = f"{method} {target} HTTP/1.1\r\nHost: h\r\n{random.choice(['Note', 'nOTE'])}: {note}\r\n"
    if may_offer_http2 and not random.randrange(3):
        head += "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n"
    if random.randrange(2):
        rest = b"Content-Length: %d\r\n\r\n%b" % (sum(map(len, parts)), b"".join(parts))
    else:
        rest = b"Transfer-Encoding: chunked\r\n\r\n"
        rest += b"".join(b"%X;x=y\r\n%b\r\n" % (len(part), part) for part in parts if part)
        rest += random.choice([b"0\r\n\r\n", b"0\r\nNote: a trailer\r\n\r\n"])
    return head.encode() + rest, (method.encode(), target.encode(), note.encode(), b"".join(parts))


async def requests_in(data, size):
    pieces = (data[at : at + size] for at in range(0, len(data), size))

    async def read(_):
        return next(pieces, b"")

    messages, found = Messages(SimpleNamespace(read=read), are_requests=True), []
    try:
        while True:
            head = await messages.head()
            found.append((head, b"".join([part async for part in messages.body(head)])))
    except ProtocolError:
        return found


async def http_requests(random):
    """Requests are read as meant however they are cut up, and damage never adds a line to a head."""
    written = [request(random, may_offer_http2=not at) for at in range(random.randint(1, 3))]
    data = b"".join(each for each, _ in written)
    for size in (len(data), random.randint(1, 40)):
        found = await requests_in(data, size)
        read = [(head.method, head.target, head.by_name[b"note"], body) for head, body in found]
        assert read == [meant for _, meant in written], (data, size)
    data = damaged(random, data, NOT_HTTP)
    for head, _ in await requests_in(data, random.choice([len(data), 7])):
        assert not set(b"\r\n\0") & set(head.target + b"".join(map(b"".join, head.headers))), data
        assert not (head.is_chunked and b"content-length" in head.by_name), data


async def answers_to(query):
    """The gateway's answer, or nothing, and the names that it went on to look for."""
    names = []

    async def find(name):
        names.append(name)
        return "198.18.0.1" if name == "api.test" else None

    ours, theirs = socket.socketpair()
    with ours:
        ours.sendall(len(query).to_bytes(2) + query)
        ours.shutdown(socket.SHUT_WR)
        await serve_stream(theirs, find)
        await asyncio.sleep(0)  # The transport closes its socket on the loop's next turn.
        return ours.recv(65536)[2:], names


async def dns_queries(random):
    """Only the granted name gets an address, in RFC 1035's layout, and only plain names are looked for."""
    odd = [b"api", b"test", b"api.test", b"\0", b"a b", b"\xff", b"\\", b"test\n", b"x" * 63]
    labels = [random.choice([b"api", b"API"]), b"test"]
    if random.randrange(2):
        labels = [random.choice(odd) for _ in range(random.randrange(4))]
    kind = random.choice([1, 1, 28, 16, 33, 255])
    query = struct.pack("!6H", random.randrange(65536), 0x100, 1, 0, 0, 0)
    query += b"".join(bytes([len(each)]) + each for each in labels) + struct.pack("!xHH", kind, 1)
    answer, names = await answers_to(query)
    is_granted = [each.lower() for each in labels] == [b"api", b"test"] and kind in (1, 28)
    number, flags, _, records = struct.unpack_from("!4H", answer)
    assert (number.to_bytes(2), flags & 0xF) == (query[:2], 0 if is_granted else 3), query
    assert records == (is_granted and kind == 1) == answer.endswith(bytes([198, 18, 0, 1])), query
    query = damaged(random, query, [b"", b"\0", b"\x01", b"\x28", b"\x80", b"\xff", b"\xc0\x0c", b"\x40"])
    for name in names + (await answers_to(query))[1]:
        assert set(name) <= set("abcdefghijklmnopqrstuvwxyz0123456789._-"), query
