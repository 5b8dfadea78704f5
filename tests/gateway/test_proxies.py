"""A company's proxy, played by a loopback server that alone knows where outside.example.test is."""

import socket
import threading
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from catalog.chat import Chat
from catalog.sites import reply
from gateway.commands import KEY, read_head, tcp_server

from skillyard import SkillsConfig
from skillyard.sandbox.gateway.proxies import proxy_url_for

OUTSIDE = "outside.example.test"
LOGIN = b"Proxy-Authorization: Basic YWRhOnBAc3M="


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def proxy(secure, monkeypatch):
    """Like Squid, it opens tunnels to one port only, and forwards plain HTTP."""
    seen = []

    def serve(peer):
        head = read_head(peer)
        method, target, _ = head.decode().split(" ", 2)
        seen.append(f"{method} {target}")
        port = urlsplit(target if "//" in target else f"//{target}").port
        if LOGIN not in head:
            return peer.sendall(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
        if method == "CONNECT" and port != secure.server_port:
            return peer.sendall(b"HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n")
        with socket.create_connection(("127.0.0.1", port)) as far:
            peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n") if method == "CONNECT" else far.sendall(head)
            threading.Thread(target=_copy, args=[peer, far], daemon=True).start()
            return _copy(far, peer)

    with tcp_server(serve) as port:
        monkeypatch.setenv("HTTPS_PROXY", url := f"http://ada:p%40ss@127.0.0.1:{port}")
        yield SimpleNamespace(url=url, seen=seen)


async def test_scripts_go_through_the_proxy_with_and_without_a_key_and_never_see_its_login(
    granted, proxy, secure, site
):
    for server in (site, secure):
        server.serve({"/": reply("far")})
    command = f'curl -sS -H "X-Key: $API_KEY" https://{OUTSIDE}:{secure.server_port}/'
    plain = await granted(OUTSIDE)
    assert await plain.output(f"{command}; curl -sS http://{OUTSIDE}:{site.server_port}/") == "farfar"
    assert "p%40ss" not in await plain.output("env")
    assert await (await granted(key_for=OUTSIDE)).output(command) == "far"
    assert [request.headers["X-Key"] for request in secure.requests] == [None, KEY]
    assert proxy.seen.count(f"CONNECT {OUTSIDE}:{secure.server_port}") == 2
    assert f"GET http://{OUTSIDE}:{site.server_port}/" in proxy.seen


async def test_a_proxy_opens_no_way_to_a_private_host(granted, proxy, secure):
    tool = await granted("")
    for host in ("www.example.test", "outside.internal"):
        assert (
            await tool.error(f"curl -sS https://{host}:{secure.server_port}/")
        ).code == "permission_denied"
    assert proxy.seen == []


async def test_web_skills_and_the_model_endpoint_work_behind_it(granted, proxy, secure, monkeypatch):
    monkeypatch.delenv("HTTPS_PROXY")
    origin, chat = f"https://{OUTSIDE}:{secure.server_port}", Chat(secure)
    endpoint = chat.settings | {"url": f"{origin}/v1", "key": KEY}
    run = (
        await granted(enable_builtin=True, proxy=proxy.url, model_endpoint=endpoint)
    ).runtime.executor.execute
    secure.serve({"/": reply("far", kind="text/plain")})
    assert (await run("content-fetcher.fetch", {"url": origin})).unwrap().output["text"] == "far"
    secure.serve({"/v1/chat/completions": reply({"choices": [{"message": {"content": f"Salut {KEY}"}}]})})
    written = await run("text_translate", {"text": "Hello there", "target_language": "fr"})
    assert "Salut [secret]" in str(written.unwrap().output)
    assert secure.requests[0].headers["Authorization"] == f"Bearer {KEY}"


async def test_a_proxy_that_wants_a_login_is_named(granted, proxy, secure):
    tool = await granted(OUTSIDE, proxy=proxy.url.replace("ada:p%40ss@", ""))
    assert "answered 407" in (await tool.error(f"curl -sS https://{OUTSIDE}:{secure.server_port}/")).message


@pytest.mark.parametrize(
    ("exceptions", "host", "is_direct"),
    [
        ("", "a.test", False),
        ("", "localhost", True),
        ("", "127.0.0.1", True),
        ("*", "a.test", True),
        ("b.test, .a.test", "www.a.test", True),
        ("a.test", "a.test", True),
        ("a.test", "data.test", False),
        ("a.test:8443", "a.test", False),
        ("10.0.0.0/8,<local>", "10.1.2.3", True),
    ],
)
def test_no_proxy_is_read_as_curl_reads_it(monkeypatch, exceptions, host, is_direct):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", exceptions)
    assert proxy_url_for(SkillsConfig(), host, 443) == ("" if is_direct else "http://proxy.test:3128")
    assert proxy_url_for(SkillsConfig(proxy="none"), host, 443) == ""
