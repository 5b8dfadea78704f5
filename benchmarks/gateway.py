"""The gateway: a download from a granted host, and requests that carry a key. Everything stays on loopback.

It needs nginx. mitmproxy, nono-py and sandlock pin libraries of their own, so give them an environment:

    uv venv -p 3.13 peers && uv pip install -p peers mitmproxy nono-py sandlock
    PEERS=peers python benchmarks/gateway.py

The same curl command runs on every side, and is timed from the inside, so starting a sandbox is not counted.
nono's client speaks plain HTTP to a rewritten URL, so it has one TLS connection where the others have two.
"""

import asyncio
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

import trustme
from timing import not_run, report

from skillyard import Runtime, SkillsConfig

KEY, REQUESTS, ROUNDS, DOWNLOAD_MB = "sk-live-4f9c2b7e1d8a6035", 200, 5, 500
PEERS = Path(os.environ.get("PEERS", "peers"), "bin")
NGINX = """
daemon off; pid nginx.pid; error_log stderr; user root; events {{}}
http {{
  access_log off; keepalive_requests 100000; sendfile on; root .;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{plain}; listen 127.0.0.1:{tls} ssl;
    ssl_certificate server.pem; ssl_certificate_key server.pem;
    location /keyed {{ if ($http_authorization != "Bearer {key}") {{ return 401; }} return 200 '{answer}'; }}
    location /open {{ return 200 '{answer}'; }}
  }}
}}
"""
MITMPROXY = f"""
def request(flow):
    flow.request.headers["Authorization"] = "Bearer {KEY}"
"""
NONO = """
import json, sys
from nono_py import ProxyConfig, RouteConfig, start_proxy
route = RouteConfig("api", sys.argv[1], "env://API_KEY", env_var="API_KEY", tls_ca=sys.argv[2])
proxy = start_proxy(ProxyConfig(allowed_hosts=["localhost"], routes=[route]))
print(json.dumps([proxy.port, proxy.credential_env_vars()["API_KEY"]]), flush=True)
sys.stdin.read()
"""
SANDLOCK = """
import sys
from sandlock import Sandbox
port = int(sys.argv[2])
sandbox = Sandbox(
    fs_readable=["/usr", "/lib", "/lib64", "/bin", "/etc"], fs_writable=["/dev/null"],
    net_allow=[f"127.0.0.1:{port}"], http_allow=["GET 127.0.0.1/*"], http_ports=[port],
)
done = sandbox.run(["bash", "-c", sys.argv[1]])
sys.stdout.buffer.write(done.stdout)
sys.stderr.buffer.write(done.stderr)
"""


def timed(curl):
    """A command that prints how many nanoseconds curl took, and fails on any status but 200."""
    return f"s=$(date +%s%N); curl -sS --fail --fail-early {curl} >/dev/null && echo $(($(date +%s%N) - s))"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def start(stack, port, *command, **options):
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.terminate)
    while port and process.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            break
        time.sleep(0.05)
    return process


async def outside(*command):
    process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
    return int((await process.communicate())[0])


async def medians(rivals, each=1):
    rounds = [{name: await run() / 1e9 / each for name, run in rivals.items()} for _ in range(ROUNDS + 1)]
    return {name: statistics.median(times[name] for times in rounds[1:]) for name in rivals}


def prepare(folder):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "root.pem")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    with open(folder / "large", "wb") as file:
        file.truncate(DOWNLOAD_MB << 20)
    (folder / "addon.py").write_text(MITMPROXY)
    (folder / "workspace").mkdir()
    for pack in ("open", "keyed"):
        (scripts := folder / "skills" / pack / "scripts").mkdir(parents=True)
        (scripts.parent / "SKILL.md").write_text(f"---\nname: {pack}\ndescription: Runs a command.\n---\n")
        (scripts / "run.sh").write_text('eval "$1"\n')


async def main(folder, stack):
    prepare(folder)
    for name in [name for name in os.environ if name.upper().endswith("_PROXY")]:
        del os.environ[name]
    root = str(folder / "root.pem")
    # curl reads its authorities for each connection, so every side gets a file with as few.
    os.environ |= {"API_KEY": KEY, "CURL_CA_BUNDLE": root, "SSL_CERT_FILE": root}
    plain, tls, mitm = free_port(), free_port(), free_port()
    answer = json.dumps({"items": list(range(250))})
    (folder / "nginx.conf").write_text(NGINX.format(plain=plain, tls=tls, key=KEY, answer=answer))
    start(stack, tls, "/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr")
    config = SkillsConfig(
        skill_paths=[folder / "skills"],
        workspace=folder / "workspace",
        state_dir=folder / "state",
        allow_network=["open:localhost"],
        secrets={"API_KEY": {"host": "localhost", "packs": ["keyed"]}},
        default_timeout_seconds=300,
    )
    runtime = Runtime(config)

    def confined(pack, curl):
        async def run():
            return (await runtime.executor.execute(f"{pack}.run", {"args": [timed(curl)]})).unwrap().output

        return run

    def unconfined(curl):
        return lambda: outside("bash", "-c", timed(curl))

    async with runtime:
        for kind, origin in (("HTTP", f"http://localhost:{plain}"), ("HTTPS", f"https://localhost:{tls}")):
            rivals = {
                "Skillyard": confined("open", f"{origin}/large"),
                "unconfined": unconfined(f"{origin}/large"),
            }
            report(f"Download {DOWNLOAD_MB} MB from localhost, {kind}", await medians(rivals), 0.9)
        # Any other host may share its address with other sites, so the gateway checks the name and relays.
        with patch("skillyard.sandbox.gateway.link.is_localhost", return_value=False):
            report(
                f"Download {DOWNLOAD_MB} MB from a site that is checked, HTTPS", await medians(rivals), 0.9
            )
        if not (PEERS / "mitmdump").exists():
            return not_run("Requests that carry a key", "mitmproxy, nono-py and sandlock in $PEERS")
        settings = [
            f"--set={each}" for each in (f"confdir={folder}", f"ssl_verify_upstream_trusted_ca={root}")
        ]
        listen = ["--listen-host", "127.0.0.1", "-p", str(mitm)]
        start(stack, mitm, PEERS / "mitmdump", "-q", *listen, "-s", folder / "addon.py", *settings)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        nono = start(stack, None, PEERS / "python", "-c", NONO, f"https://localhost:{tls}", root, **pipes)
        nono_port, token = json.loads(nono.stdout.readline())
        login = '-H "Authorization: Bearer $API_KEY"'
        through_mitm = f"-x 127.0.0.1:{mitm} --cacert {folder}/mitmproxy-ca-cert.pem"
        closing = "-H 'Connection: close'"
        for title, more, count in (("one connection", "", REQUESTS), ("a new connection each", closing, 30)):
            path = f"keyed?[1-{count}]"
            url = f"{more} 'https://localhost:{tls}/{path}'"
            to_nono = f"{more} -H 'Authorization: Bearer {token}' 'http://127.0.0.1:{nono_port}/api/{path}'"
            rivals = {
                "Skillyard": confined("keyed", f"{login} {url}"),
                "mitmproxy": unconfined(f"{through_mitm} {url}"),
                "nono": unconfined(to_nono),
            }
            times = await medians(rivals, count)
            for peer, target in (("mitmproxy", 2), ("nono", 1)):
                pair = {name: times[name] for name in ("Skillyard", peer)}
                report(f"A request with a key over TLS, {title}, against {peer}", pair, target)
        # sandlock's Python package cannot put in a key, so its proxy only checks the request.
        to_sandlock = timed(f"'http://127.0.0.1:{plain}/open?[1-{REQUESTS}]'")
        rivals = {
            "Skillyard": confined("keyed", f"{login} 'http://localhost:{plain}/keyed?[1-{REQUESTS}]'"),
            "sandlock": lambda: outside(PEERS / "python", "-c", SANDLOCK, to_sandlock, str(plain)),
        }
        report("A request with a key over plain HTTP, against sandlock", await medians(rivals, REQUESTS), 1)
    return None


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, ExitStack() as processes:
        asyncio.run(main(Path(name).resolve(), processes))
