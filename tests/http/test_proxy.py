"""The deployment page's nginx config, in front of two real servers."""

import os
import re
import shutil
import socket
import ssl
import subprocess
from pathlib import Path

import httpx2
import pytest
import trustme
from parity.processes import eventually

from skillyard import Context

PAGE = Path(__file__).parents[2] / "docs/reference/deployment.md"
NAME = "skills.example.com"
TOKENS = {f"user{number}": f"token-{number}" for number in range(40)}


@pytest.fixture
async def proxy(serve, tmp_path, hold):
    async def report(context: Context) -> None:
        """Report, then wait."""
        context.progress(1, 2)
        await hold.release.wait()

    servers = [
        await serve(report, hold, _telling(number), server_names=[NAME], user_tokens=TOKENS)
        for number in (0, 1)
    ]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    authority, certificate = trustme.CA(), tmp_path / "certificate.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
    site = re.search(r"```nginx\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    site = re.sub(r"/etc/ssl/skills\.\w+", str(certificate), site).replace("443", f"127.0.0.1:{port}")
    site = re.sub(r":800([12]);", lambda found: f":{servers[int(found[1]) - 1].base_url.port};", site)
    folders = "".join(
        f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    head = "daemon off; master_process off; pid nginx.pid; events {}"
    (tmp_path / "nginx.conf").write_text(f"{head} http {{ {folders}\n{site} }}")
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually((tmp_path / "nginx.pid").exists)
            authority.configure_trust(trusting := ssl.create_default_context())
            headers = {"Host": NAME, "Origin": f"https://{NAME}"}
            url = f"https://127.0.0.1:{port}"
            async with httpx2.AsyncClient(
                base_url=url, headers=headers, verify=trusting, trust_env=False
            ) as client:
                yield client
        finally:
            process.terminate()


def _telling(number):
    async def which() -> int:
        """Say which server this is."""
        return number

    return which


async def test_users_spread_over_the_servers_and_each_stays_on_one(proxy):
    async def server_of(token):
        answer = await proxy.post("/v1/skills/which", headers={"Authorization": f"Bearer {token}"})
        return answer.json()["output"]

    first, second = [[await server_of(token) for token in TOKENS.values()] for _ in range(2)]
    assert (set(first), first) == ({0, 1}, second)


async def test_leaving_a_stream_cancels_its_call_unless_it_is_a_job(proxy, hold):
    async def leave(**headers):
        async with proxy.stream("POST", "/v1/streams/hold", headers=token | headers):
            await hold.started.get()

    token = {"Authorization": "Bearer token-0"}
    await leave()
    await hold.cancelled.wait()
    hold.cancelled.clear()
    await leave(**{"Skillyard-Job": "yes"})
    [job] = (await proxy.get("/v1/jobs", headers=token)).json()["jobs"]
    assert (job["status"], hold.cancelled.is_set()) == ("running", False)
    assert (await proxy.delete(f"/v1/jobs/{job['id']}", headers=token)).json()["status"] == "cancelled"
    assert hold.cancelled.is_set()


async def test_a_file_larger_than_a_request_passes_both_ways(proxy):
    token, content = {"Authorization": "Bearer token-0"}, os.urandom(17 << 20)
    assert (await proxy.put("/v1/files/large.bin", content=content, headers=token)).status_code == 201
    assert (await proxy.get("/v1/files/large.bin", headers=token)).content == content


async def test_progress_arrives_while_the_call_runs(proxy, hold):
    async with proxy.stream(
        "POST", "/v1/streams/report", headers={"Authorization": "Bearer token-0"}
    ) as stream:
        events = []
        async for line in stream.aiter_lines():
            if line.startswith("event: "):
                events.append(line.removeprefix("event: "))
                hold.release.set()
    assert events == ["progress", "result"]
