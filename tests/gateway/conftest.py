"""Everything here stays on loopback. Names are looked up in `names`, never in the machine's own resolver."""

import ssl
from ipaddress import ip_address

import pytest
import trustme
from catalog.sites import running_site
from gateway.commands import KEY, Commands

from skillyard.sandbox.gateway import dialing
from skillyard.sandbox.gateway.trust import BUNDLE_VARIABLES


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """The stand-in resolver. Every name under .test and .internal leads to 127.0.0.1, and is listed here."""
    asked = []

    def look_up(name):
        asked.append(name)
        is_known = name.endswith((".test", ".internal")) and not name.startswith("outside.")
        return [ip_address("127.0.0.1")] if is_known else []

    monkeypatch.setattr(dialing, "look_up", look_up)
    for variable in (*BUNDLE_VARIABLES, "SSL_CERT_DIR"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("API_KEY", KEY)
    return asked


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture(scope="session")
def server_tls(authority):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(
        "api.internal", "other.internal", "outside.example.test", "localhost"
    ).configure_cert(tls)
    return tls


@pytest.fixture
def site():
    with running_site() as site:
        yield site


@pytest.fixture
def secure(server_tls):
    with running_site(server_tls) as site:
        site.named = f"api.internal:{site.server_port}"
        yield site


@pytest.fixture
def granted(start, skills_folder, authority):
    """Starts a runtime with a published kind of skill, which has no pack.yaml and runs any command."""
    (scripts := skills_folder / "tool" / "scripts").mkdir(parents=True)
    (scripts.parent / "SKILL.md").write_text("---\nname: tool\ndescription: Runs a command.\n---\n")
    (scripts / "run.sh").write_text('eval "$1"\n')

    async def granted(*hosts, key_for=None, **settings):
        usual = {
            "allow_network": [f"tool:{host}" if host else "tool" for host in hosts],
            "secrets": {"API_KEY": {"host": key_for, "packs": ["tool"]}} if key_for else {},
            "trusted_certificates": authority.cert_pem.bytes().decode(),
        }
        return Commands(await start(skill_paths=[skills_folder], **usual | settings))

    return granted
