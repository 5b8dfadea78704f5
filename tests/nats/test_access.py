"""Credentials and TLS, against servers that demand them."""

import base64
import json
import os

import nkeys
import pytest
import trustme
from parity.cluster import NatsServer

from skillyard import InputPath, Runtime, SkillError, SkillsConfig
from skillyard.cli import main

SECRET = "s3cr/et@1,#"
ESCAPED = "s3cr%2Fet%401,%23"
EXPOSED = 'client_advertise: "192.0.2.1:4222"\n'
"""The server listens on loopback alone, but says that it is on a network. Nobody dials that address."""


async def read(file: InputPath) -> str:
    """Read a file."""
    return file.read_text()


@pytest.fixture
def server(tmp_path):
    """Each test starts it, with a config of its own."""
    server = NatsServer(tmp_path / "nats")
    yield server
    if server.port > 0:
        server.kill()


def demand(team, config):
    with (team.server.folder / "nats.conf").open("a") as file:
        file.write(config)
    return team.server.start().url


async def works(team, nats, size=2_000_000):
    (team.workspace / "file").write_text("x" * size)
    await team.worker(read, nats=nats)
    outcome = await (await team.caller(nats=nats)).executor.execute("read", {"file": "file"})
    return len(outcome.unwrap().output) == size


async def refusal(team, nats):
    with pytest.raises(SkillError) as caught:
        await team.caller(nats=nats)
    assert caught.value.code == "unavailable"
    return caught.value.message


def key_pair(prefix):
    seed = nkeys.encode_seed(os.urandom(32), prefix)
    return nkeys.from_seed(bytearray(seed)), seed.decode()


def jwt(issuer, subject, **claims):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    keys = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode()}
    parts = {"typ": "JWT", "alg": "ed25519-nkey"}, {**keys, "iat": 1, "nats": {"version": 2, **claims}}
    signed = b".".join(encoded(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + encoded(issuer.sign(signed))).decode()


async def test_a_password_works_from_a_variable_or_the_url_and_is_never_shown(team, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    url = demand(team, f'authorization {{user: ann, password: "{SECRET}"}}')
    monkeypatch.setenv("TEAM_PASSWORD", SECRET)
    assert await works(team, {"url": url, "user": "ann", "password": {"env": "TEAM_PASSWORD"}})
    in_url = url.replace("//", f"//ann:{ESCAPED}@")
    assert (await team.caller(nats=in_url)).registry.get("read")
    message = await refusal(team, in_url.replace("ann", "bob"))
    assert f"{url} refused the login" in message
    assert "s3cr" not in message + caplog.text + repr(SkillsConfig(nats=in_url))


async def test_a_token_works_and_is_needed(team):
    url = demand(team, f'authorization {{token: "{SECRET}"}}')
    assert await works(team, {"url": url, "token": SECRET}, size=1)
    assert (await team.caller(nats=url.replace("//", f"//{ESCAPED}@"))).registry.get("read")
    assert "refused the login" in await refusal(team, url)


async def test_an_nkey_file_works_and_no_skill_can_have_it(team, workspace):
    user, seed = key_pair(nkeys.PREFIX_BYTE_USER)
    url = demand(team, f"authorization {{users: [{{nkey: {user.public_key.decode()}}}]}}")
    (file := workspace / "user.nk").write_text(f"{seed}\n")
    nats = {"url": url, "nkey_file": file}
    assert await works(team, nats, size=1)
    outcome = await (await team.caller(nats=nats)).executor.execute("read", {"file": "user.nk"})
    assert "holds secrets" in outcome.unwrap_err().message
    file.write_text(key_pair(nkeys.PREFIX_BYTE_USER)[1])
    assert "refused the login" in await refusal(team, nats)


async def test_a_credentials_file_works_however_it_was_saved(team, tmp_path):
    operator, account = (
        key_pair(kind)[0] for kind in (nkeys.PREFIX_BYTE_OPERATOR, nkeys.PREFIX_BYTE_ACCOUNT)
    )
    user, seed = key_pair(nkeys.PREFIX_BYTE_USER)
    unlimited = dict.fromkeys(("subs", "data", "payload"), -1)
    signed = jwt(operator, account, type="account", limits=unlimited | {"conn": -1})
    preload = f'{account.public_key.decode()}: "{signed}"'
    own = jwt(operator, operator, type="operator")
    (team.server.folder / "nats.conf").write_text(f'ports_file_dir: "{team.server.folder}"\n')
    url = demand(team, f'operator: "{own}"\nresolver: MEMORY\nresolver_preload {{{preload}}}')
    text = (
        f"-----BEGIN NATS USER JWT-----\n{jwt(account, user, type='user', **unlimited)}\n"
        "------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{seed}\n------END USER NKEY SEED------"
    )
    (file := tmp_path / "user.creds").write_text(text, encoding="utf-8-sig", newline="\r\n")
    nats = {"url": url, "credentials_file": file}
    assert await works(team, nats, size=1)
    file.write_text(seed)
    with pytest.raises(ValueError, match="must hold a user's JWT and seed"):
        await team.caller(nats=nats)


async def test_tls_works_with_an_own_authority_and_client_certificates(team, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        own := tmp_path / "server.pem"
    )
    client = authority.issue_cert("client.example")
    client.cert_chain_pems[0].write_to_path(tmp_path / "client.pem")
    client.private_key_pem.write_to_path(tmp_path / "client.key")
    tls = f'tls {{cert_file: "{own}", key_file: "{own}", ca_file: "{ca}", verify: true, timeout: 20}}'
    url = demand(team, EXPOSED + tls).replace("nats:", "tls:")
    nats = {"url": url, "ca_file": "ca.pem", "certificate_file": "client.pem", "key_file": "client.key"}
    assert await works(team, SkillsConfig.from_mapping({"nats": nats}, tmp_path).nats)
    assert "not trusted" in await refusal(team, url)
    assert "certificate_file" in await refusal(team, {"url": url, "ca_file": ca})


async def test_neither_side_uses_a_server_that_lets_the_network_in_without_a_login(team):
    url = demand(team, EXPOSED)
    for nats in (url, {"url": url, "token": "ignored"}):
        with pytest.raises(SkillError, match="asks for no login"):
            await team.worker(read, nats=nats)
        assert "--addr 127.0.0.1" in await refusal(team, nats)


async def test_a_server_on_the_network_is_used_once_it_asks_for_a_login(team):
    url = demand(team, f'{EXPOSED}authorization {{token: "{SECRET}"}}')
    assert await works(team, {"url": url, "token": SECRET}, size=1)


async def test_a_login_that_only_the_system_account_needs_is_not_enough(team):
    accounts = "accounts {SYS {users: [{user: admin, password: a}]}}\nsystem_account: SYS"
    assert "asks for no login" in await refusal(team, demand(team, EXPOSED + accounts))


async def test_a_tls_url_never_falls_back_to_plain_text(team):
    assert "TLS" in await refusal(team, demand(team, "").replace("nats:", "tls:"))


async def test_the_subjects_that_the_manual_grants_are_enough_and_keep_the_roles_apart(team, request):
    page = (request.config.rootpath / "docs/reference/deployment.md").read_text()
    config = page.partition('title="nats.conf"\n')[2].partition("```")[0]
    url = demand(team, config.replace("$CALLER_PASSWORD", "c").replace("$WORKER_PASSWORD", "w"))
    as_caller, as_worker = url.replace("//", "//caller:c@"), url.replace("//", "//worker:w@")
    (team.workspace / "file").write_text("x" * 2_000_000)
    await team.worker(read, nats=as_worker)
    caller = await team.caller(nats=as_caller)
    assert (await caller.executor.execute("read", {"file": "file"})).is_ok()
    await caller.close()
    assert "Violation" not in (team.server.folder / "log").read_text()
    with pytest.raises(SkillError, match="permissions violation"):
        await team.worker(read, nats=as_caller)
    assert "permissions violation" in await refusal(team, as_worker)


@pytest.mark.parametrize("key", ["nats", "redis_url", "backup_keys"])
async def test_a_pack_cannot_be_granted_a_variable_that_holds_credentials(write_pack, key):
    variable = {"env": (name := f"OWN_{key.upper()}")}
    pack = write_pack("nosy", "def peek() -> None:\n    'Look.'", f"execution: {{environment: [{name}]}}")
    stated = {
        "nats": {"token": variable},
        "redis_url": variable,
        "backup_keys": {"a": {"identity": variable}},
    }
    config = SkillsConfig(skill_paths=[pack], allow_env={"nosy": [name]}, **{key: stated[key]})
    async with Runtime(config, remote_skills=False) as runtime:
        refusal = (await runtime.executor.execute("nosy.peek")).unwrap_err()
    assert f"{name}, which holds Skillyard's own credentials" in refusal.message


async def test_one_server_of_several_is_enough(team, tmp_path):
    with NatsServer(tmp_path / "other") as gone:
        url = demand(team, "")
    assert await works(team, f"{gone.url}, {url}", size=1)
    assert f"{gone.url} cannot be reached" in await refusal(team, gone.url)


@pytest.mark.parametrize(
    ("nats", "said"),
    [
        ("nats://ann:s3cr/et@127.0.0.1:1", "Percent-encode"),
        ("nats://127.0.0.1:1#s3cret@127.0.0.1:1", "Percent-encode"),
        ("s3cret@127.0.0.1:1", "nats://HOST:PORT"),
        ({"token": "s3cret"}, "nats://HOST:PORT"),
        ({"url": "nats://127.0.0.1:1", "pasword": "s3cret"}, "Did you mean 'password'?"),
        ({"url": "nats://127.0.0.1:1", "password": "s3cret"}, "go together"),
        ({"url": "nats://127.0.0.1:1", "token": {"env": "NOT_SET_HERE"}}, "NOT_SET_HERE, which is not set"),
        ({"url": "nats://127.0.0.1:1", "nkey_file": "s3cret"}, "nkey_file cannot be read"),
        ({"url": "nats://127.0.0.1:1", "ca_file": "s3cret"}, "ca_file is not a readable"),
    ],
)
def test_a_bad_setting_is_named_before_any_connection_and_not_repeated(nats, said, tmp_path, capsys):
    (config := tmp_path / "config.yaml").write_text(json.dumps({"nats": nats, "enable_builtin": False}))
    assert main(["list", "--config", str(config), "--workspace", str(tmp_path)]) == 2
    printed = capsys.readouterr().err
    assert said in printed
    assert "s3cr" not in printed
