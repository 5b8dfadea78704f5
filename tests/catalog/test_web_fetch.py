import asyncio
import gzip
import hashlib
import io
import json
import socket
import ssl
import subprocess
import sys
import wave
import zlib
from itertools import pairwise
from pathlib import Path

import pytest
import pytest_asyncio
import trustme
from catalog.sites import in_turn, redirect, reply, running_site, web_runtime
from PIL import Image

pytestmark = pytest.mark.asyncio(loop_scope="module")
FETCH = "content-fetcher.fetch"
PAGE = "<!doctype html><title>Yard</title><h1>Café</h1><script>x()</script><p>See <a href='/b'>this</a>."
LONG = " ".join(map(str, range(100_000))).encode()


@pytest.fixture(scope="module")
def site():
    with running_site() as site:
        yield site


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def web(site, tmp_path_factory):
    limits = {"max_response_mb": 1, "max_download_mb": 2}
    async with web_runtime(tmp_path_factory.mktemp("web"), allow_hosts=[site.host], **limits) as web:
        yield web


async def test_a_page_comes_as_text_markdown_or_source(web, site):
    url = site.serve({"/": redirect("/a"), "/a": reply(PAGE)})
    page = await web.output(FETCH, url=url)
    assert (page["url"], page["title"], page["text"]) == (f"{url}/a", "Yard", "Café\n\nSee this.")
    assert f"[this]({url}/b)" in (await web.output(FETCH, url=url, markdown=True))["text"]
    raw = await web.output(FETCH, url=url, raw=True)
    assert raw == {"url": f"{url}/a", "content_type": "text/html", "text": PAGE}
    assert await web.output("text-extractor.extract_text_from_html", html_content=url) == page["text"]


@pytest.mark.parametrize(
    ("kind", "head", "encoding"),
    [
        ("text/html; charset=koi8-r", "<meta charset=utf-8>", "koi8-r"),
        ("text/html", "<meta charset=windows-1251>", "cp1251"),
        ("text/html; charset=latin-1", "", "utf-8-sig"),
        ("text/html", "", "utf-16"),
        ("text/html; charset=nonsense", "", "utf-8"),
        ("text/html", "", "cp1251"),
        ("application/json", "<meta charset=koi8-r>", "utf-8"),
    ],
)
async def test_text_is_decoded_as_a_browser_would(web, site, kind, head, encoding):
    source = f"{head}<p>Привет, это страница на русском языке."
    url = site.serve({"/": reply(source.encode(encoding), kind=kind)})
    assert (await web.output(FETCH, url=url, raw=True))["text"] == source


async def test_a_document_is_read_by_its_content_whatever_the_server_calls_it(web, site):
    pdf = (Path(__file__).parents[2] / "examples/sample.pdf").read_bytes()
    url = site.serve({"/get": reply(pdf, kind="application/octet-stream")})
    document = await web.output(FETCH, url=f"{url}/get")
    assert (document["format"], document["page_count"]) == ("pdf", 2)
    assert "Harvest report" in document["text"]


async def test_an_image_is_saved_under_a_harmless_name_with_its_size(web, site):
    Image.new("RGB", (30, 20)).save(png := io.BytesIO(), "png")
    named = {"Content_Disposition": 'attachment; filename="../../.bashrc"'}
    saved = await web.output(FETCH, url=site.serve({"/": reply(png.getvalue(), kind="image/png", **named)}))
    file = Path(saved["file"])
    assert (file.parent, file.suffix) == (web.runtime.config.workspace / "downloads", ".png")
    assert file.read_bytes() == png.getvalue()
    assert (saved["width"], saved["height"]) == (30, 20)
    assert saved["sha256"] == hashlib.sha256(png.getvalue()).hexdigest()


async def test_a_recording_goes_to_its_destination_with_its_length(web, site):
    with wave.open(sound := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(24_000))
    url = site.serve({"/": reply(sound.getvalue(), kind="audio/wav")})
    saved = await web.output(FETCH, url=url, destination="talk.wav")
    assert (Path(saved["file"]).name, saved["duration_seconds"]) == ("talk.wav", 1.5)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (reply(status=404), "answered 404 Not Found"),
        (reply(b"half", Content_Length=100), "broke off"),
        (reply(b"not gzip", Content_Encoding="gzip"), "garbled"),
        (reply(gzip.compress(LONG)[:-200], Content_Encoding="gzip"), "cut its compressed answer short"),
        (reply(gzip.compress(LONG)[:-4], Content_Encoding="gzip"), "cut its compressed answer short"),
        (reply(zlib.compress(LONG)[:-200], Content_Encoding="deflate"), "cut its compressed answer short"),
        (reply(b"packed", Content_Encoding="br"), "compressed its answer as br"),
        (reply(gzip.compress(bytes(30 << 20)), Content_Encoding="gzip"), "Raise max_download_mb"),
        (redirect("/"), "redirects more than 10 times"),
        (redirect("file:///etc/hosts"), "Only http and https"),
    ],
)
async def test_a_failed_download_says_why_and_leaves_no_file(web, site, answer, said):
    assert said in await web.error(FETCH, url=site.serve({"/": answer}), destination="failed.bin")
    assert not (web.runtime.config.workspace / "failed.bin").exists()


@pytest.mark.parametrize(
    ("coding", "body"),
    [
        ("gzip", gzip.compress(LONG[:400_000]) + gzip.compress(LONG[400_000:])),
        ("X-Gzip", gzip.compress(LONG)),
        ("deflate", zlib.compress(LONG)),
        ("deflate", zlib.compress(LONG, wbits=-15)),
        ("UTF-8", LONG),
    ],
    ids=["two streams", "old name", "deflate", "bare deflate", "no coding"],
)
async def test_a_compressed_page_arrives_whole(web, site, coding, body):
    url = site.serve({"/": reply(body, kind="text/plain", Content_Encoding=coding)})
    assert (await web.output(FETCH, url=url))["text"] == LONG.decode()
    assert await web.output("http_request", url=url, method="HEAD")


async def test_a_page_is_capped_after_decompression(web, site):
    url = site.serve({"/": reply(gzip.compress(b" " * (2 << 20)), Content_Encoding="gzip")})
    assert "limit_exceeded" in await web.error(FETCH, url=url)


async def test_a_server_that_was_not_allowed_gets_no_connection(web, site):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        for host in ("127.0.0.1", "localhost", "127.1"):
            for url in (f"http://{host}:{port}", site.serve({"/": redirect(f"http://{host}:{port}")})):
                assert "permission_denied" in (error := await web.error(FETCH, url=url))
                assert "--allow-host" in error
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    assert await web.output(FETCH, url=site.serve({"/": reply("hi")}).replace("127.0.0.1", "localhost"))


async def test_a_busy_server_is_asked_again_when_it_says(web, site):
    url = site.serve({"/": in_turn(reply(status=429, Retry_After=1), reply("done"))})
    assert (await web.output(FETCH, url=url))["text"] == "done"
    assert site.requests[1].time - site.requests[0].time >= 0.99


async def test_a_long_retry_after_also_holds_back_other_users(tmp_path):
    with running_site() as site:
        async with web_runtime(tmp_path, allow_hosts=[site.host], state_dir=tmp_path / "state") as web:
            url = site.serve({"/": reply(status=429, Retry_After=600)})
            assert "Retry-After: 600" in await web.error(FETCH, "ada", url=url)
            assert "takes no request for" in await web.error("http_request", "bob", url=url)
        assert len(site.requests) == 1


@pytest.mark.parametrize("namespaces", [True, False])
async def test_a_rate_limit_holds_across_users_packs_workers_and_runtimes(site, tmp_path, namespaces):
    url = site.serve({"/": reply("hi")})
    settings = {"allow_hosts": [site.host], "rate_limits": {site.host: 2}, "namespaces": namespaces}
    async with web_runtime(tmp_path, **settings) as one, web_runtime(tmp_path, **settings) as two:
        await asyncio.gather(
            one.output(FETCH, "ada", url=url),
            one.output(FETCH, "bob", url=url, destination="page.html"),
            one.output("http_request", "eve", url=url),
            two.output(FETCH, url=url),
        )
    # Turns are half a second apart. A request can arrive late, which shortens the gap that follows it.
    assert sum(later.time - sooner.time for sooner, later in pairwise(site.requests)) > 1


async def test_https_needs_a_certificate_that_is_trusted(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with running_site(tls) as site:
        url = site.serve({"/": reply("safe")})
        async with web_runtime(tmp_path, allow_hosts=[site.host]) as web:
            assert "untrusted certificate" in await web.error(FETCH, url=url)
        trusted = authority.cert_pem.bytes().decode()
        async with web_runtime(tmp_path, allow_hosts=[site.host], trusted_certificates=trusted) as web:
            assert (await web.output(FETCH, url=url))["text"] == "safe"


async def test_this_machine_is_never_reached_through_a_proxy(web, site, monkeypatch):
    with running_site() as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        assert (await web.output(FETCH, url=site.serve({"/": reply("direct")})))["text"] == "direct"
        assert proxy.requests == []


async def test_the_command_line_allows_a_host_by_flag(site, tmp_path):
    url = site.serve({"/": reply("hi")})
    command = [sys.executable, "-m", "skillyard", "run", FETCH, f"url={url}", "--json"]
    refused, allowed = (
        json.loads(subprocess.run([*command, *flags], cwd=tmp_path, capture_output=True).stdout)
        for flags in ([], ["--allow-host", "127.0.0.1"])
    )
    assert (refused["error"]["code"], allowed["output"]["text"]) == ("permission_denied", "hi")


async def test_rate_limits_that_cannot_be_kept_stop_the_request(site, tmp_path, workspace):
    (tmp_path / "state/turns.sqlite").mkdir(parents=True)
    async with web_runtime(workspace, allow_hosts=[site.host], state_dir=tmp_path / "state") as web:
        assert "set state_dir" in await web.error(FETCH, url=site.serve({}))
    assert site.requests == []


async def test_a_link_that_works_only_once_is_saved(web, site):
    url = site.serve({"/": in_turn(reply(b"\0\1\2", kind="audio/mpeg"), reply(status=410))})
    saved = await web.output(FETCH, url=url)
    assert (Path(saved["file"]).read_bytes(), saved["content_type"]) == (b"\0\1\2", "audio/mpeg")


async def test_plain_text_that_quotes_a_meta_tag_keeps_its_encoding(web, site):
    text = 'Write <meta charset="latin1">, café'
    assert (await web.output(FETCH, url=site.serve({"/": reply(text, kind="text/plain")})))["text"] == text


async def test_a_document_that_gives_no_text_can_still_be_saved(web, site):
    url = site.serve({"/": reply(b"%PDF-1.4 cut", kind="application/pdf")})
    assert "save it with destination" in await web.error(FETCH, url=url)
