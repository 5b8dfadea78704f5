"""Grants of hosts, tried with unchanged programs."""

import ensurepip
import io
import json
import socket
import subprocess
import sysconfig
import zipfile
from pathlib import Path

import pytest
from catalog.sites import reply
from gateway.commands import KEY, python, tcp_server

from skillyard import Context, SkillsConfig, skill
from skillyard.core.access import access_of
from skillyard.sandbox.linux import landlock
from skillyard.toolkit.web import Client

both_ways = pytest.mark.parametrize("namespaces", [True, False], ids=["namespaces", "none"])
CLIENTS = {
    "curl": "curl -sS URL",
    "urllib": python("import urllib.request as u; print(u.urlopen('URL').read().decode())"),
    "node": "node -e 'fetch(\"URL\").then(r => r.text()).then(console.log)'",
}


@both_ways
async def test_unchanged_programs_reach_a_granted_host_over_its_own_tls(granted, secure, namespaces):
    secure.serve({"/": reply("hello")})
    tool = await granted(secure.named, namespaces=namespaces)
    for command in CLIENTS.values():
        result = (await tool.outcome(command.replace("URL", f"https://{secure.named}/"))).unwrap()
        assert (result.output.strip(), result.metadata["hosts_reached"]) == ("hello", [secure.named])
    assert "issuer: O=trustme" in await tool.output(f"curl -sv https://{secure.named}/ 2>&1")


@both_ways
async def test_git_pip_and_npm_work_with_a_key_in_their_logins(granted, secure, tmp_path, namespaces):
    git = ["git", "-C", tmp_path, "-c", "user.name=a", "-c", "user.email=a@a.test"]
    for words in (
        ["init", "-qb", "main"],
        ["commit", "-qm", "first", "--allow-empty"],
        ["update-server-info"],
    ):
        subprocess.run([*git, *words], check=True)
    files = (path for path in (tmp_path / ".git").rglob("*") if path.is_file())
    routes = {f"/r/{path.relative_to(tmp_path / '.git')}": reply(path.read_bytes()) for path in files}
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    routes["/simple/tiny/"] = reply('<a href="/tiny-1-py3-none-any.whl">tiny</a>')
    routes["/tiny-1-py3-none-any.whl"] = reply(wheel.getvalue(), kind="application/zip")
    version = {"name": "tiny", "version": "1.2.3"}
    routes["/tiny"] = reply(
        {"name": "tiny", "dist-tags": {"latest": "1.2.3"}, "versions": {"1.2.3": version}}
    )

    def behind_login(answer):
        challenge = reply(status=401, WWW_Authenticate='Basic realm="a"')
        return lambda request: answer if request.headers["Authorization"] else challenge

    secure.serve({path: behind_login(answer) for path, answer in routes.items()})
    tool, url = (
        await granted(key_for=secure.named, namespaces=namespaces),
        f"https://me:$API_KEY@{secure.named}",
    )
    assert (
        await tool.output(f"git clone -q {url}/r $TMPDIR/r && git -C $TMPDIR/r log --format=%s") == "first\n"
    )
    wheels = Path(sysconfig.get_config_var("WHEEL_PKG_DIR") or Path(ensurepip.__file__).with_name("_bundled"))
    pip = f"python {next(wheels.glob('pip-*.whl'))}/pip download --disable-pip-version-check"
    assert "tiny-1" in await tool.output(f"{pip} -i {url}/simple -d $TMPDIR tiny")
    npm = f"npm view tiny version --no-update-notifier --fetch-retries 0 --registry https://{secure.named}/"
    assert await tool.output(f"{npm} --//{secure.named}/:_authToken=$API_KEY") == "1.2.3\n"
    logins = {request.headers["Authorization"] for request in secure.requests}
    assert logins - {None} == {
        "Basic bWU6c2stbGl2ZS80ZjljKzJiN2UxZDhhNjAzNQ==",
        "Bearer sk-live/4f9c+2b7e1d8a6035",
    }


@both_ways
async def test_a_program_that_asks_for_names_over_udp_as_go_does_is_answered(granted, site, namespaces):
    source = f"""
        import socket, dns.message
        with socket.socket(type=socket.SOCK_DGRAM) as asking:
            asking.connect(("127.0.0.1", 53))
            asking.send(dns.message.make_query("api.internal", "A").to_wire())
            address = dns.message.from_wire(asking.recv(512)).answer[0][0].address
        socket.create_connection((address, {site.server_port}))
    """
    outcome = await (await granted("api.internal", namespaces=namespaces)).outcome(python(source))
    assert outcome.unwrap().metadata["hosts_reached"] == [f"api.internal:{site.server_port}"]


@both_ways
async def test_plain_tcp_works_where_the_server_speaks_first(granted, namespaces):
    with tcp_server(lambda peer: (peer.sendall(b"hi "), peer.sendall(peer.recv(9).upper()))) as port:
        tool = await granted(f"localhost:{port}", namespaces=namespaces)
        for host in ("localhost", "127.0.0.1"):
            assert await tool.output(f"exec 3<>/dev/tcp/{host}/{port}; printf you >&3; cat <&3") == "hi YOU"


@both_ways
@pytest.mark.parametrize("hosts", [[], ["api.internal"]], ids=["no grant", "another host"])
async def test_a_name_that_is_not_granted_does_not_resolve(granted, names, hosts, namespaces):
    tool = await granted(*hosts, namespaces=namespaces)
    error = await tool.error("curl -sS http://data.other.test/")
    assert "Could not resolve host" in error.message
    assert (error.code, error.metadata["hosts_refused"]) == ("permission_denied", ["data.other.test"])
    assert "--allow-network tool:data.other.test." in error.message
    assert names == []


@both_ways
async def test_no_grant_but_its_own_opens_a_private_address(granted, site, namespaces):
    port = site.server_port
    tool = await granted("", f"www.example.test:{port}", "*.wild.test", "localhost:9", namespaces=namespaces)
    for host in (
        "127.0.0.1",
        "localhost",
        "127.1",
        "0.0.0.0",
        "www.example.test",
        "a.wild.test",
        "b.internal",
    ):
        error = await tool.error(f"curl -sS http://{host}:{port}/")
        assert (error.code, f":{port}." in error.message) == ("permission_denied", True), error.message
    assert site.requests == []


async def test_the_flag_in_a_refusal_is_what_opens_the_host(granted, site):
    url, grants = f"http://a.wild.test:{site.server_port}/", []
    site.serve({"/": reply("in")})
    for expected in ("a.wild.test", site.host):
        message = (await (await granted(*grants)).error(f"curl -sS {url}")).message
        grants.append(message.partition("--allow-network tool:")[2].split()[0].rstrip("."))
        assert grants[-1] == expected
    assert await (await granted(*grants)).output(f"curl -sS {url}") == "in"


@both_ways
async def test_udp_stays_closed_and_a_granted_socket_cannot_be_aimed_elsewhere(granted, site, namespaces):
    with socket.socket(type=socket.SOCK_DGRAM) as udp, socket.create_server(("127.0.0.1", 0)) as closed:
        udp.bind(("127.0.0.1", site.server_port))
        tool = await granted(site.host, namespaces=namespaces)
        source = f"""
            import contextlib, ctypes, socket
            granted, closed = {site.server_address}, {closed.getsockname()}
            with contextlib.suppress(OSError):
                socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", granted)
            own = socket.create_connection(granted)
            ctypes.CDLL(None).connect(own.fileno(), bytes(16), 16)  # This would disconnect it.
            with contextlib.suppress(OSError):
                own.connect(closed)
            with contextlib.suppress(OSError):
                own.sendto(b"x", socket.MSG_FASTOPEN, closed)
            print(own.getpeername()[1])
        """
        assert await tool.output(python(source)) == site.server_port
        for listener, receive in ((udp, lambda: udp.recv(1)), (closed, closed.accept)):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                receive()


async def test_the_result_the_audit_log_and_show_list_the_hosts(granted, site, tmp_path):
    tool = await granted(site.host, key_for="api.internal", audit_dir=tmp_path / "audit")
    result = (await tool.outcome(f"curl -s {site.url}; curl -s http://no.test; true")).unwrap()
    assert "--allow-network tool:no.test" in result.metadata["network_refusal"]
    record = json.loads(next((tmp_path / "audit").glob("calls*")).read_text().splitlines()[-1])
    for listed in (result.metadata, record):
        assert (listed["hosts_reached"], listed["hosts_refused"]) == ([site.host], ["no.test"])
    runtime = tool.runtime
    access = access_of(runtime.executor, runtime.registry.resolve("tool.run"), runtime.workspace)
    shown = {rule.subject: list(rule.names) for rule in access.rules}
    assert (shown["Network"], shown["Keys"]) == ([site.host, "api.internal"], ["API_KEY@api.internal"])
    assert "hosts_reached" not in (await tool.outcome("true")).unwrap().metadata


NESTING = """
    from skillyard import Context
    from skillyard.toolkit.web import Client

    async def get(url: str, context: Context):
        async with Client(context) as client:
            return (await client.request("GET", url)).require_success().text

    async def through(name: str, params: dict, context: Context):
        return await context.call(name, params)
"""


async def test_a_pack_uses_the_guarded_client_and_gains_no_host_through_other_skills(
    start, write_pack, skills_folder, site, secure
):
    def online():
        return "reached"

    write_pack("mine", NESTING)
    site.serve({"/": reply("hello", kind="text/plain")})
    runtime = await start(
        skill(requires_network=True)(online),
        skill_paths=[skills_folder],
        enable_builtin=True,
        allow_network=[f"mine:{site.host}"],
        allow_hosts=["127.0.0.1"],
    )

    def through(name, **params):
        return runtime.executor.execute("mine.through", {"name": name, "params": params})

    assert (await runtime.executor.execute("mine.get", {"url": site.url})).unwrap().output == "hello"
    fetched = (await through("content-fetcher.fetch", url=site.url)).unwrap()
    assert (fetched.output["text"], fetched.metadata["hosts_reached"]) == ("hello", [site.host])
    for outcome in (
        await runtime.executor.execute("mine.get", {"url": secure.url}),
        await through("content-fetcher.fetch", url=secure.url),
    ):
        assert f"--allow-network mine:{secure.host}" in outcome.unwrap_err().message
    assert "only certain hosts" in (await through("online")).unwrap_err().message


@pytest.mark.parametrize(
    ("grant", "said"),
    [
        ("https://a.test", "names no pack"),
        ("localhost:8080", "names no pack"),
        ("tool:https://a.test", "is not a host"),
        ("tool:a.test:99999", "is not a host"),
        ("tool:*", "is not a host"),
        ("tool:", "is not a host"),
    ],
)
def test_a_grant_that_is_written_wrongly_is_refused(grant, said):
    with pytest.raises(ValueError, match=said):
        SkillsConfig(allow_network=[grant])


async def test_without_a_sandbox_the_web_skills_keep_their_address_check_and_their_keys(
    granted, site, secure, monkeypatch
):
    monkeypatch.setattr(landlock, "abi_version", lambda: 0)
    secrets = {"api": {"host": secure.named, "type": "bearer", "token": KEY}}
    tool = await granted(enable_builtin=True, allow_hosts=[secure.named, site.host], secrets=secrets)

    def request(url, **more):
        return tool.runtime.executor.execute("api-client.request", {"url": url, **more})

    secure.serve({"/": reply([KEY])})
    assert (await request(f"https://{secure.named}", secret="api")).unwrap().output["body"] == ["[secret]"]
    assert secure.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert (await request(site.serve({"/": reply([1])}))).unwrap().output["body"] == [1]
    assert site.requests[0].headers["Proxy-Authorization"] is None
    for scheme in ("http", "https"):
        refusal = (await request(f"{scheme}://{secure.host}")).unwrap_err()
        assert (refusal.code, "--allow-host" in refusal.message) == ("permission_denied", True)


async def test_the_guarded_client_refuses_to_run_where_nothing_guards_it(start):
    async def get(context: Context):
        async with Client(context):
            pass

    error = (await (await start(get)).executor.execute("get")).unwrap_err()
    assert (error.code, "confined" in error.message) == ("unavailable", True)
