"""Keys that a skill uses but never sees."""

import asyncio
import base64
import gzip
import json
import re
import threading
import weakref
from contextlib import closing
from itertools import pairwise
from urllib.parse import quote

import pytest
from catalog.sites import reply
from gateway.commands import KEY, python, read_head, tcp_server
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.asyncio.server import serve

from skillyard import SkillsConfig
from skillyard.sandbox.gateway.http import Messages, ProtocolError
from skillyard.sandbox.gateway.keys import Key
from skillyard.sandbox.gateway.streams import Mask
from skillyard.sandbox.linux import landlock
from skillyard.skills.hosts import parse_host

ESCAPED = KEY.replace("s", "\\u0073").replace("9", "\\\\u0039")
OFFER = b"GET / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n"
PIECES = [b"POST / HTTP/1.1\r\n", b"A: b\r\n", b" c\r\n", b"\r\n", b"\n", b"\0", b"1\r\na\r\n", b"0\r\n\r\n"]
PIECES += [b"Content-Length: 2\r\n", b"Transfer-Encoding: chunked\r\n", OFFER, OFFER * 3000]
CURL = 'curl -sS -H "X-Key: $API_KEY"'
MASK = "[secret" + "*" * (len(KEY) - 8) + "]"


def echo(request):
    return reply({"target": request.target, "headers": dict(request.headers)}, X_Seen=request.target)


@pytest.mark.parametrize("system", ["namespaces", "none", "no landlock"])
async def test_a_key_reaches_its_host_in_headers_logins_and_queries_and_never_comes_back(
    granted, secure, system, monkeypatch
):
    if system == "no landlock":
        monkeypatch.setattr(landlock, "abi_version", lambda: 0)
    secure.serve({"/": echo})
    tool = await granted(key_for=secure.named, namespaces=system == "namespaces", unconfined=True)
    url = f"https://{secure.named}/"
    shown = await tool.output(
        f'{CURL} -i -u "me:$API_KEY" -H "$API_KEY: a" -d "$API_KEY" "{url}?key=$API_KEY"; env'
    )
    (request,) = secure.requests
    assert (request.headers["X-Key"], request.query) == (KEY, {"key": KEY})
    assert base64.b64decode(request.headers["Authorization"][6:]).decode() == f"me:{KEY}"
    assert request.body.startswith(b"skillyardstandin")
    assert request.headers[request.body.decode()] == "a"
    assert MASK in shown
    assert not re.search("4f9c|2b7e1d8a6035", shown)
    assert request.headers["Authorization"] not in shown


async def test_the_key_is_nowhere_in_the_workers_memory(start, write_pack, skills_folder, secure, authority):
    source = """
        import os, re, httpx2, ctypes

        def look(url: str, backwards: str):
            answer = httpx2.get(url, headers={"X-Key": os.environ["API_KEY"]})
            found = 0
            for start, end in re.findall(r"(?m)^(\\w+)-(\\w+) rw", open("/proc/self/maps").read()):
                memory = ctypes.string_at(int(start, 16), int(end, 16) - int(start, 16))
                found += sum(memory[at.start() : at.start() + len(backwards)][::-1] == backwards.encode()
                             for at in re.finditer(b"sk-live", memory))
            return answer.status_code, found
    """
    write_pack("mine", source, "execution: {memory_limit_mb: 1024}")
    runtime = await start(
        skill_paths=[skills_folder],
        secrets={"API_KEY": {"host": secure.named, "packs": ["mine"]}},
        allow_env={"mine": ["API_KEY"]},
        trusted_certificates=authority.cert_pem.bytes().decode(),
    )
    secure.serve({"/": echo})
    for _ in range(2):
        params = {"url": f"https://{secure.named}/", "backwards": KEY[::-1]}
        assert (await runtime.executor.execute("mine.look", params)).unwrap().output == [200, 0]
    assert [request.headers["X-Key"] for request in secure.requests] == [KEY, KEY]


async def test_a_key_goes_to_no_other_host_site_or_user(granted, secure):
    secure.serve({"/": echo})
    other = f"other.internal:{secure.server_port}"
    secrets = {"API_KEY": {"host": secure.named, "packs": ["tool"], "users": ["ada"]}}
    tool = await granted(other, secrets=secrets)
    assert (await tool.outcome(f"{CURL} https://{other}/", "ada")).is_ok()
    assert (await tool.outcome(f"{CURL} https://{secure.named}/", "bob")).is_ok()
    assert [request.headers["X-Key"][:16] for request in secure.requests] == ["skillyardstandin"] * 2
    for trick in (f"-H 'Host: {other}'", f"--request-target https://{other}/"):
        outcome = await tool.outcome(f"{CURL} {trick} https://{secure.named}/", "ada")
        assert "must name that host" in outcome.unwrap().output
    assert len(secure.requests) == 2


async def test_a_host_whose_certificate_is_not_trusted_gets_nothing(granted, secure):
    tool = await granted(key_for=secure.named, trusted_certificates="")
    error = await tool.error(f"{CURL} --fail --insecure https://{secure.named}/")
    assert "untrusted certificate" in error.message
    assert secure.requests == []


def test_a_key_goes_in_the_clear_only_to_a_private_host():
    key = Key(b"", parse_host("api.test"), KEY)
    allowed = [
        (tls, private)
        for tls in (True, False)
        for private in (True, False)
        if key.may_go("api.test", 80, over_tls=tls, is_private=private)
    ]
    assert allowed == [(True, True), (True, False), (False, True)]


async def test_a_host_that_was_written_with_https_gets_no_key_in_the_clear(granted, site):
    tool = await granted(key_for=f"https://{site.host}")
    assert "only over TLS" in await tool.output(f"{CURL} {site.url}")
    assert site.requests == []


async def test_bodies_of_every_framing_pass_both_ways_on_one_connection(granted, site):
    text = f"a {KEY} b"
    site.serve(
        {
            "/plain": reply(text),
            "/packed": reply(gzip.compress(text.encode()), Content_Encoding="gzip"),
            "/brotli": reply(b"?", Content_Encoding="br"),
            "/none": reply(status=204),
            "/size": lambda request: reply(str(len(request.body))),
        }
    )
    tool = await granted(key_for=site.host)
    source = f"""
        import http.client, json
        client, found = http.client.HTTPConnection("{site.host}"), []
        for method, path, body in [("GET", "/plain", None), ("HEAD", "/plain", None), ("GET", "/none", None),
                                   ("GET", "/packed", None), ("POST", "/size", bytes(3_000_000))]:
            client.request(method, path, body)
            found.append([client.getresponse().read().decode(), client.sock.getsockname()[1]])
        print(json.dumps(found))
    """
    bodies, ports = zip(*await tool.output(python(source)), strict=True)
    assert (bodies, len(set(ports))) == ((f"a {MASK} b", "", "", f"a {MASK} b", "3000000"), 1)
    assert await tool.output(f"curl -sS --http2 -d abc {site.url}/size") == 3
    assert await tool.output(f"curl -sS -H 'Expect: 100-continue' -d abcd {site.url}/size") == 4
    assert await tool.output(f"curl -sS -0 {site.url}/packed") == f"a {MASK} b"
    assert "cannot be searched" in await tool.output(f"curl -sS {site.url}/brotli")


async def test_clients_that_close_their_connections_share_one_to_the_far_side(granted, monkeypatch):
    monkeypatch.setattr("skillyard.sandbox.gateway.upstream.IDLE_SECONDS", 60)

    def count(peer):
        number = 0
        while read_head(peer):
            number += 1
            peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n%d" % number)

    with tcp_server(count) as port:
        curl = f"curl -sS -H 'Connection: close' localhost:{port}"
        assert await (await granted(key_for="localhost")).output(f"{curl}; {curl}; {curl} -0") == 123


async def test_a_stream_arrives_as_it_is_sent_and_a_key_across_its_pieces_is_masked(granted):
    heard = threading.Event()

    def answer(peer):
        if b"/heard" in read_head(peer):
            heard.set()
            return peer.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
        peer.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for piece in (f"data: one\n{KEY[:9]}", KEY[9:], "\n", ""):
            peer.sendall(b"%x\r\n%b\r\n" % (len(piece), piece.encode()))
            heard.wait(30)
        return None

    with tcp_server(answer) as port:
        source = f"""
            from urllib.request import urlopen
            events = urlopen("http://localhost:{port}/")
            first = events.readline()
            urlopen("http://localhost:{port}/heard")
            print((first + events.read()).decode(), end="")
        """
        tool = await granted(key_for="localhost")
        assert await tool.output(python(source)) == f"data: one\n{MASK}\n"


async def test_a_websocket_carries_the_key_and_its_messages_are_masked(granted, server_tls):
    async def answer(peer):
        key = peer.request.headers["X-Key"]
        await peer.send([key[:5], key[5:], f" {key == KEY}"])
        await peer.send((await peer.recv()) * 2)

    async with serve(answer, "127.0.0.1", 0, ssl=server_tls) as server:
        host = f"api.internal:{server.sockets[0].getsockname()[1]}"
        source = f"""
            import json, os
            from websockets.sync.client import connect
            with connect("wss://{host}/", additional_headers={{"X-Key": os.environ["API_KEY"]}}) as peer:
                peer.send("s" * 40_000)
                print(json.dumps([peer.recv(), len(peer.recv())]))
        """
        assert await (await granted(key_for=host)).output(python(source)) == [f"{MASK} True", 80_000]


async def test_another_protocol_on_a_keys_host_passes_as_it_is(granted):
    with tcp_server(lambda peer: (peer.sendall(b"220 hi "), peer.sendall(peer.recv(99)))) as port:
        tool = await granted(key_for="localhost")
        heard = await tool.output(
            f"exec 3<>/dev/tcp/localhost/{port}; head -c7 <&3; echo $API_KEY >&3; cat <&3"
        )
        assert heard.startswith("220 hi skillyardstandin")


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.sampled_from(
        [KEY, quote(KEY, safe=""), json.dumps(KEY).replace("/", "\\/"), KEY.encode().hex(), ESCAPED]
    ),
    st.binary(max_size=20),
    st.lists(st.integers(0, 90), max_size=8),
)
def test_a_body_is_masked_alike_wherever_it_is_cut(form, around, cuts):
    body, edges = around + form.encode() + around, [0, *sorted(cuts), 1000]
    whole, mask = Mask([_KEY]).feed(body, is_last=True), Mask([_KEY])
    pieces = [mask.feed(body[start:end]) for start, end in pairwise(edges)]
    assert b"".join(pieces) + mask.feed(b"", is_last=True) == whole
    assert (len(whole), b"[secret*" in whole) == (len(body), True)


_KEY = Key(b"", parse_host("api.test"), KEY)


async def test_a_raw_variable_is_hidden_in_results_errors_logs_and_the_history(
    granted, write_pack, skills_folder, caplog
):
    source = """
        import os, sys, time
        from skillyard import Context

        def leak(fail: bool, context: Context):
            key = os.environ["API_KEY"]
            for part in (key[:9], key[9:]):
                print(part, end="", file=sys.stderr, flush=True)
                time.sleep(0.01)
            context.progress(1, 2, key)
            context.metadata["seen"] = key
            if fail:
                raise ValueError(f"bad key {key}")
            return {key: [f"Bearer {key}", len(key)]}
    """
    write_pack("mine", source)
    caplog.set_level("DEBUG")
    tool, heard = await granted(allow_env={"mine": ["API_KEY"], "tool": ["API_KEY"]}), []
    run = tool.runtime.executor.execute
    result, failed = await asyncio.gather(
        *(
            run("mine.leak", {"fail": fail}, on_log=heard.append, on_progress=heard.append)
            for fail in (False, True)
        )
    )
    assert result.unwrap().output == {"[hidden]": ["Bearer [hidden]", len(KEY)]}
    assert failed.unwrap_err().message.endswith("bad key [hidden]")
    script = await tool.error('echo "$API_KEY"; echo "$API_KEY" >&2; exit 1')
    assert script.message.count("[hidden]") == 2
    everything = str(
        [
            result.unwrap().metadata,
            heard,
            script.metadata,
            tool.runtime.executor.history.recent(),
            caplog.text,
        ]
    )
    assert not re.search("sk-live|2b7e1d8a6035", everything)


async def test_a_key_whose_variable_is_not_set_says_so(granted, monkeypatch):
    monkeypatch.delenv("API_KEY")
    error = await (await granted(key_for="api.internal")).error("true")
    assert (error.code, "needs the variable API_KEY" in error.message) == ("unavailable", True)


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"host": "a.test", "pack": ["a"]}, "Did you mean 'packs'"),
        ({"host": "a.test"}, "needs `packs`"),
        ({"packs": ["a"]}, "host"),
        ({"host": "a.test", "type": "beerer", "token": "t"}, "type must be"),
        ({"host": "a.test", "packs": ["a"], "variable": "SKILLYARD_TOKEN"}, "own credentials"),
        ({"host": "a.test", "packs": ["a"], "value": {"evn": "A"}}, "evn"),
    ],
)
def test_a_secret_that_is_written_wrongly_is_refused_at_the_start(entry, said):
    with pytest.raises(ValueError, match=f"secrets.A: .*{said}"):
        SkillsConfig(secrets={"A": entry})


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_whatever_a_worker_sends_is_a_request_or_ends_its_connection(pieces):
    async def read_all():
        reader = asyncio.StreamReader()
        reader.feed_data(b"".join(pieces))
        reader.feed_eof()
        requests = Messages(reader, are_requests=True)
        while head := await requests.head():
            assert not any(b"\n" in part for pair in head.headers for part in (*pair, head.target))
            async for _ in requests.body(head):
                pass

    with closing(asyncio.new_event_loop()) as loop, pytest.raises(ProtocolError):
        loop.run_until_complete(read_all())


async def test_a_connections_buffers_are_freed_without_the_cycle_collector():
    reader = asyncio.StreamReader()
    reader.feed_data(b"GET / HTTP/1.1\r\n\r\n")
    requests, watched = Messages(reader, are_requests=True), weakref.ref(reader)
    await requests.head()
    del reader, requests
    assert watched() is None
