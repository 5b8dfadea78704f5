"""The relay keeps a connection to its one site, stays in step with the server, and holds little."""

import asyncio
import base64
import json
import random
import socket
import ssl
from contextlib import closing, suppress
from ipaddress import ip_address
from types import SimpleNamespace
from urllib.parse import quote

import dns.message
import pytest
import uvloop
from catalog.sites import reply
from gateway.commands import KEY, Commands, python, read_head, tcp_server
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import Runtime, SkillsConfig
from skillyard.sandbox.gateway import addresses, dialing, link, lookups, relay, sites, streams, tunnels
from skillyard.sandbox.gateway.dialing import connected_pair
from skillyard.sandbox.gateway.http import ProtocolError
from skillyard.sandbox.gateway.keys import Key, key_for
from skillyard.skills.hosts import parse_host
from skillyard.skills.secret_settings import OAuth2

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
seeded = settings(derandomize=True, deadline=None, max_examples=100)
_KEY = Key(b"", parse_host("api.test"), KEY)


def sending(host, port, *requests):
    """A command that sends each request on a connection of its own, and prints the statuses."""
    return python(f"""
        import json, os, socket
        found = []
        for request in {requests!r}:
            with socket.create_connection(({host!r}, {port})) as peer:
                peer.sendall(request.replace("KEY", os.environ.get("API_KEY", "")).encode())
                found.append(peer.recv(999)[9:12].decode())
        print(json.dumps(found))
    """)


def run(work):
    with closing(asyncio.new_event_loop()) as loop:
        return loop.run_until_complete(work)


async def test_a_key_goes_with_no_spelling_of_the_host_that_a_server_would_not_know(granted, site):
    site.serve({"/": reply()})
    own = ["api.internal", f"API.internal.:{site.server_port}"]
    odd = ["api.internal..", "[api.internal]", "198.18.0.1", "api.internal:1", ""]
    requests = [f"GET / HTTP/1.1\r\nHost: {host}\r\nX-Key: KEY\r\n\r\n" for host in own + odd]
    tool = await granted(key_for="api.internal")
    assert (
        await tool.output(sending("api.internal", site.server_port, *requests)) == ["200"] * 2 + ["403"] * 5
    )


async def test_a_target_cannot_send_a_companys_proxy_to_another_host(granted):
    targets = []

    def forward(peer):
        while head := read_head(peer):
            targets.append(head.split()[1].decode())
            peer.sendall(OK)

    host = "outside.example.test"
    requests = [f"OPTIONS {one} HTTP/1.1\r\nHost: {host}\r\n\r\n" for one in ("*@other.test/", "/", "*")]
    with tcp_server(forward) as port:
        tool = await granted(host, proxy=f"http://127.0.0.1:{port}")
        assert await tool.output(sending(host, 80, *requests)) == ["403", "200", "200"]
    assert targets == [f"http://{host}:80/", f"http://{host}:80"]


async def test_a_request_with_a_key_never_follows_one_whose_end_is_in_doubt(granted, monkeypatch):
    monkeypatch.setattr("skillyard.sandbox.gateway.upstream.IDLE_SECONDS", 60)
    followed = []

    def skip_bodies(peer):
        earlier = b""
        while head := read_head(peer):
            followed.extend([earlier] * (KEY.encode() in head))
            earlier = head
            peer.sendall(OK)

    doubtful = [
        "POST / HTTP/1.1\r\n{}Connection: upgrade\r\nUpgrade: websocket\r\nContent-Length: 9\r\n\r\n",
        "CONNECT / HTTP/1.1\r\n{}Content-Length: 9\r\n\r\n",
        "POST / HTTP/1.1\r\n{}Transfer-Encoding: odd, chunked\r\n\r\n0\r\n\r\n",
        "GET / HTTP/1.1\r\n{}Content-Length: 3\r\n\r\nabc",
    ]
    pairs = [(one, "GET / HTTP/1.1\r\n{}X-Key: KEY\r\n\r\n") for one in doubtful]
    requests = [one.format("Host: localhost\r\n") for pair in pairs for one in pair]
    with tcp_server(skip_bodies) as port:
        statuses = await (await granted(key_for="localhost")).output(sending("localhost", port, *requests))
    assert statuses == ["", "200"] * 3 + ["200", "200"]
    assert [head for head in followed if b"Content-Length" in head or b"chunked" in head] == []


@pytest.fixture
def as_web_servers(monkeypatch, site, secure):
    """The gateway takes our two servers for public ones on ports 80 and 443."""
    monkeypatch.setattr(dialing, "is_public", lambda _: True)
    for module in (link, relay):
        monkeypatch.setattr(module, "WEB_PORTS", (site.server_port, secure.server_port))
    for server in (site, secure):
        server.serve({"/": reply("in")})


@pytest.mark.parametrize("namespaces", [True, False], ids=["namespaces", "none"])
async def test_a_granted_web_host_opens_no_other_site_at_its_address(
    granted, site, secure, as_web_servers, namespaces
):
    tool, plain = await granted("api.internal", namespaces=namespaces), f"api.internal:{site.server_port}"
    assert await tool.output(f"curl -sS https://{secure.named}/ http://{plain}/") == "inin"
    assert "issuer: O=trustme" in await tool.output(f"curl -sv https://{secure.named}/ 2>&1")
    error = await tool.error(f"curl -sS --connect-to ::{secure.named} https://other.internal/")
    assert "must name that host as its TLS server" in error.message
    assert error.metadata["hosts_refused"] == [secure.named]
    requests = [f"{method} / HTTP/1.1\r\nHost: other.internal\r\n\r\n" for method in ("GET", "0")]
    assert await tool.output(sending("api.internal", site.server_port, *requests)) == ["403", ""]
    assert (len(site.requests), len(secure.requests)) == (1, 2)


async def test_a_granted_name_opens_no_other_site_on_any_port_or_in_a_private_network(granted, site, secure):
    for server in (site, secure):
        server.serve({"/": reply("in")})
    tool, plain = await granted("api.internal"), f"api.internal:{site.server_port}"
    assert await tool.output(f"curl -sS https://{secure.named}/ http://{plain}/") == "inin"
    error = await tool.error(f"curl -sS --connect-to ::{secure.named} https://other.internal/")
    assert "must name that host as its TLS server" in error.message
    lines = ["GET / HTTP/1.1", "_ / HTTP/1.1", "\r\nGET\t/\tHTTP/1.1", "GET x://other.internal/"]
    requests = [f"{line}\r\nHost: other.internal\r\n\r\n" for line in lines]
    assert await tool.output(sending("api.internal", site.server_port, *requests)) == ["403", "", "", ""]
    outcome = await tool.outcome(sending("api.internal", site.server_port, requests[1]))
    assert f"grant {plain} with its port" in outcome.unwrap().metadata["network_refusal"]
    assert (len(site.requests), len(secure.requests)) == (1, 1)


async def test_other_protocols_reach_a_granted_name(granted):
    starts = ["get key\r\n", "*1\r\n$4\r\nPING\r\n", "AMQP\0 x://", "ping", "PRI * HTTP/2.0\r\n\r\nSM"]
    starts += ["<stream xmlns='http://jabber.example/'>", '{"page": "https://a.example"}\n']

    def answer(peer):
        peer.sendall(b"%12d" % len(peer.recv(99)))

    with tcp_server(answer) as port:
        lengths = await (await granted("db.internal")).output(sending("db.internal", port, *starts))
    assert list(map(int, lengths)) == list(map(len, starts))


def test_a_request_that_comes_byte_by_byte_is_not_taken_for_another_protocol():
    pieces, sent = iter(b"\n_ / HTTP/1.1\r\n"), bytearray()

    async def read(_):
        return bytes([next(pieces)])

    writer = SimpleNamespace(write=sent.extend, drain=lambda: asyncio.sleep(0))
    with pytest.raises(ProtocolError):
        run(sites.copy_unless_http(SimpleNamespace(read=read), writer))
    assert sent == b"\n_ / HTTP"


async def test_all_public_addresses_leave_out_this_machines_own(granted, site, monkeypatch):
    for module in (dialing, addresses):  # Loopback plays a public address that this machine has.
        monkeypatch.setattr(module, "is_public", lambda _: True)
    site.serve({"/": reply("in")})
    command = f"curl -sS http://own.example.test:{site.server_port}/"
    error = await (await granted("")).error(command)
    assert f"--allow-network tool:127.0.0.1:{site.server_port}" in error.message
    assert not site.requests
    for host in ("own.example.test", "127.0.0.1"):
        assert await (await granted("", host)).output(command) == "in"


def test_a_device_on_the_same_ipv6_link_is_next_door():
    own = ip_address("2001:db8:1:2::5")
    assert addresses.is_next_door(ip_address("2001:db8:1:2:ffff::1"), own)
    assert not addresses.is_next_door(ip_address("2001:db8:1:3::5"), own)
    assert not addresses.is_next_door(ip_address("192.0.2.2"), ip_address("192.0.2.1"))


def test_a_long_answer_comes_whole_from_a_host_with_a_key_on_the_servers_loop(
    skills_folder, workspace, granted, secure, authority
):
    secure.serve({"/": reply("x" * 1_000_000)})
    config = SkillsConfig(
        workspace=workspace,
        skill_paths=[skills_folder],
        secrets={"API_KEY": {"host": secure.named, "packs": ["tool"]}},
        trusted_certificates=authority.cert_pem.bytes().decode(),
    )

    async def main():
        async with Runtime(config) as runtime:
            return await Commands(runtime).output(f"curl -sS https://{secure.named}/ | wc -c")

    assert uvloop.run(main()) == 1_000_000


async def test_ssh_works_on_a_host_that_has_a_key(granted):
    spoken = asyncio.Event()
    loop = asyncio.get_running_loop()

    def greet_late(peer):
        asyncio.run_coroutine_threadsafe(spoken.wait(), loop).result(30)
        peer.sendall(b"SSH-2.0-far\r\n")
        peer.sendall(peer.recv(99))

    def hear(peer):
        loop.call_soon_threadsafe(spoken.set)

    with tcp_server(greet_late) as port, tcp_server(hear) as signal:
        tool = await granted(f"localhost:{signal}", key_for=f"localhost:{port}")
        command = f"exec 3<>/dev/tcp/localhost/{port}; echo SSH-2.0-near >&3; : </dev/tcp/localhost/{signal}"
        assert await tool.output(f"{command}; cat <&3") == "SSH-2.0-far\r\nSSH-2.0-near\n"


async def test_workers_together_hold_only_a_share_of_the_hosts_descriptors(granted, monkeypatch):
    source = """
        import contextlib, socket
        held = []
        with contextlib.suppress(OSError):
            while len(held) < 200:
                held.append(socket.create_connection(("127.0.0.1", 53)))  # The gateway's own resolver.
        print(len(held))
    """
    tool = await granted()
    for share, expected in ((20, 20), (0, 8)):
        monkeypatch.setattr(link, "_most_for_all_workers", lambda share=share: share)
        assert await tool.output(python(source)) == expected


def test_a_query_that_comes_back_in_base64_is_masked():
    cursor = base64.urlsafe_b64encode(f"page=2&key={quote(KEY, safe='')}".encode())
    assert b"[secret*" in streams.Mask([_KEY]).feed(cursor, is_last=True)


async def test_a_worker_that_causes_401s_gets_few_tokens_and_all_stay_masked():
    secret = OAuth2(host="a.test", token_url="a.test", client_id="i", client_secret=KEY)
    key, tokens = key_for(b"", "a", secret), []
    stream = streams.Mask([key])

    async def post(*_):
        tokens.append(f"token-number-{len(tokens):03}")
        return 200, json.dumps({"access_token": tokens[-1]}).encode()

    for _ in range(100):
        await key.current(post)
        key.forget()
    assert len(tokens) == 8
    assert b"token" not in stream.feed(" ".join(tokens).encode(), is_last=True)


async def test_a_flood_of_lookups_leaves_the_host_free_for_other_work():
    near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
    asked = []

    async def find(name):
        asked.append(name)

    with far:
        for _ in range(8):
            far.send(dns.message.make_query("a.test", "A").to_wire())
        far.shutdown(socket.SHUT_WR)
        serving = asyncio.create_task(lookups.serve_packets(near, find))
        while not asked:
            await asyncio.sleep(0)
        assert len(asked) == 1
        await serving
    assert len(asked) == 8


@seeded
@given(st.binary(max_size=60))
def test_any_packet_gets_an_answer_or_ends_its_connection(packet):
    async def find(name):
        return None

    near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with far:
        far.send(b"id\1\0\0\1" + bytes(6) + packet)
        far.shutdown(socket.SHUT_WR)
        run(lookups.serve_packets(near, find))
        assert far.recv(512)[:2] in (b"id", b"")


class Sink(bytearray):
    write = bytearray.extend

    async def drain(self):
        pass


@seeded
@given(st.integers(0, 70), st.lists(st.integers(0, 100), max_size=5), st.integers(1, 60))
def test_a_websocket_message_is_masked_however_it_is_cut_and_goes_on_in_bounded_frames(before, cuts, most):
    message, edges, sink = b"." * before + KEY.encode() + b".", [0, *sorted(cuts), 125], Sink()
    frames = [
        bytes([(index == 0) | 0x80 * (index == len(cuts)), len(part)]) + part
        for index in range(len(cuts) + 1)
        for part in [message[edges[index] : edges[index + 1]]]
    ]

    async def copy():
        (reader := asyncio.StreamReader()).feed_eof()
        with suppress(EOFError), pytest.MonkeyPatch.context() as patch:
            patch.setattr(streams, "WEBSOCKET_FRAGMENT_BYTES", most)
            await streams.copy_websocket(b"\x89\0".join(frames), reader, sink, [_KEY])

    run(copy())
    sent = []
    while sink:
        sent += [(sink[0], bytes(sink[2 : 2 + sink[1]]))] * (sink[0] != 0x89)
        del sink[: 2 + sink[1]]
    flags, parts = zip(*sent, strict=True)
    assert b"".join(parts) == streams.Mask([_KEY]).feed(message, is_last=True)
    assert flags in [(0x81,), (1, *[0] * (len(flags) - 2), 0x80)]
    assert max(map(len, parts)) <= most + len(KEY)


def client_hello():
    sent = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="Api.Test").do_handshake()
    return sent.read()


@seeded
@given(st.integers(1, 200), st.none() | st.tuples(st.integers(0, 200), st.binary(max_size=3)))
def test_a_tls_hello_gives_its_name_however_it_is_cut_or_ends_its_connection(cut, damage):
    body = client_hello()[5:]
    hello = b"".join(b"\x16\3\1" + len(part).to_bytes(2) + part for part in (body[:cut], body[cut:]))
    if damage:
        hello = hello[: damage[0]] + damage[1] + hello[damage[0] + len(damage[1]) :]

    async def read():
        (reader := asyncio.StreamReader()).feed_data(hello)
        reader.feed_eof()
        return *await sites.read_hello(reader.readexactly), await reader.read()

    with suppress(*((ConnectionError, EOFError) if damage else ())):
        start, names, rest = run(read())
        assert start + rest == hello
        assert damage or names == {"api.test"}


@pytest.mark.parametrize("run_loop", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_a_tunnel_carries_much_both_ways_and_answers_a_worker_that_has_finished_sending(run_loop):
    sent = random.Random(0).randbytes(3_000_000)

    async def main():
        (near, worker), (far, server) = connected_pair(), connected_pair()

        async def carry():
            with near, far:
                await tunnels.carry(near, far, b"hello")

        async def answer():
            reader, writer = await asyncio.open_connection(sock=server)
            writer.write((await reader.read())[::-1])
            writer.close()
            await writer.wait_closed()

        async with asyncio.TaskGroup() as group:
            group.create_task(carry())
            group.create_task(answer())
            reader, writer = await asyncio.open_connection(sock=worker)
            writer.write(sent)
            writer.write_eof()
            received = await reader.read()
            writer.close()
        return received

    assert run_loop(main()) == (b"hello" + sent)[::-1]
