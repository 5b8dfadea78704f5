import asyncio
import io
import py_compile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from py_compile import PycInvalidationMode

import pytest
from installing.conftest import Repository, files_in, skill, write_files

from skillyard.loaders.installing.saved_grants import SavedGrants, grants_file, save_grants

SCRIPT = """
    import os, sys, urllib.request
    API, MAPS_URL = "https://api.tides.org", "https://maps.charts.org"
    key, region = os.getenv("TIDES_KEY", "none"), os.environ["REGION"] if sys.argv[2:] else ""
    if sys.argv[1:]:
        urllib.request.urlopen(urllib.request.Request(sys.argv[1], headers={"Key": key}))
    print("key", key)
"""
TIDES = skill("tides", files={"scripts/go.py": SCRIPT})


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("TIDES_KEY", "sesame-0123456789")
    monkeypatch.setenv("REGION", "north")


@pytest.fixture
def service():
    """Its host, and the keys that it has been sent."""
    keys = []

    class Service(BaseHTTPRequestHandler):
        def do_GET(self):
            keys.append(self.headers["Key"])
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}", keys
        server.shutdown()


def met(cli):
    return [need["name"] for need in cli("needs", "tides", "--json").json if need["met"]]


def test_a_person_grants_one_at_a_time_and_only_their_own_config_holds_it(
    cli, terminal, repository, workspace
):
    repository.commit(TIDES)
    session = terminal("add", repository.url)
    answers = {
        "reach api.tides.org?": "y",
        "reach maps.charts.org?": "n",
        "your REGION?": "",
        "TIDES_KEY, only": "yes",
    }
    for question, answer in answers.items():
        session.expect(question)
        session.type(f"{answer}\n")
    assert session.finish() == 0
    assert met(cli) == ["api.tides.org", "TIDES_KEY"]
    assert "tides.org" not in (workspace / "skillyard.lock").read_text()
    assert "sesame" not in grants_file().read_text()
    assert sorted(files_in(workspace)) == [
        ".agents/skills/tides/SKILL.md",
        ".agents/skills/tides/scripts/go.py",
        "skillyard.lock",
    ]
    cli("setup", "tides", "--revoke")
    assert met(cli) == []


def test_yes_and_piped_answers_grant_nothing(cli, terminal, repository, monkeypatch):
    repository.commit(TIDES)
    assert terminal("add", repository.url, "--yes").finish() == 0
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n" * 9))
    assert "[y/N]" not in cli("setup", "tides").err
    assert (met(cli), grants_file().exists()) == ([], False)


def test_a_saved_key_reaches_its_host_until_the_pack_comes_from_elsewhere(
    cli, repository, workspace, tmp_path, service
):
    host, keys = service
    repository.commit(TIDES)
    cli("add", repository.url)
    save_grants(workspace / ".agents/skills/tides", SavedGrants(repository.url, keys={"TIDES_KEY": host}))
    done = cli("run", "tides.go", "--", f"http://{host}")
    assert (done.code, keys, "sesame" in done.out) == (0, ["sesame-0123456789"], False)
    (rival := Repository(tmp_path / "rival")).commit(TIDES)
    lock = workspace / "skillyard.lock"
    lock.write_text(lock.read_text().replace(repository.url, rival.url))
    assert (cli("run", "tides.go", "--", f"http://{host}").code != 0, len(keys), met(cli)) == (True, 1, [])


def test_a_pack_of_the_same_name_in_another_folder_gets_nothing(cli, workspace, home):
    write_files(home, skill("tides", files={"scripts/go.py": SCRIPT}, under=".agents/skills"))
    frozen = (Path(__file__).with_name("frozen") / "grants.json").read_text()
    write_files(
        grants_file().parent, {"grants.json": frozen.replace("FOLDER", str(home / ".agents/skills/tides"))}
    )
    assert met(cli) == ["api.tides.org", "REGION", "TIDES_KEY"]
    assert cli("run", "tides.go").out != "key none\n"
    write_files(workspace, skill("tides", files={"scripts/go.py": SCRIPT}, under=".agents/skills"))
    assert (met(cli), cli("run", "tides.go").out) == ([], "key none\n")


async def test_a_running_runtime_takes_and_drops_grants_only_if_it_is_told_to(start, workspace, service):
    host, _ = service
    write_files(workspace, TIDES)
    watching = await start(skill_paths=[workspace / "skills"], saved_grants=True)
    await watching.watch()

    async def reaches(runtime):
        return (await runtime.executor.execute("tides.go", {"args": [f"http://{host}"]})).is_ok()

    for grants in (SavedGrants("", hosts=[host]), None):
        assert await reaches(watching) is (grants is None)
        save_grants(workspace / "skills/tides", grants)
        assert not await reaches(await start(skill_paths=[workspace / "skills"]))
        async with asyncio.timeout(30):
            while ("tides" in watching.registry.grants.given) is (grants is None):
                await asyncio.sleep(0.02)
    assert not await reaches(watching)


@pytest.mark.parametrize("command", [["sync"], ["update", "--yes"]])
def test_a_lock_that_changes_back_gives_no_grants_to_the_files_of_another_source(
    cli, repository, workspace, tmp_path, command
):
    (rival := Repository(tmp_path / "rival")).commit(skill("tides", "Other.", {"scripts/go.py": SCRIPT}))
    repository.commit(TIDES)
    lock = workspace / "skillyard.lock"
    cli("add", rival.url)
    rivals = lock.read_text()
    cli("remove", "tides")
    cli("add", repository.url)
    save_grants(workspace / ".agents/skills/tides", SavedGrants(repository.url, hosts=["api.tides.org"]))
    own = lock.read_text()
    assert (cli(*command).code, met(cli)) == (0, ["api.tides.org"])
    lock.write_text(rivals if command == ["sync"] else own.replace(repository.url, rival.url))
    assert cli(*command).code == 0
    lock.write_text(own)
    assert "Other." in (workspace / ".agents/skills/tides/SKILL.md").read_text()
    assert met(cli) == []


def test_grants_last_through_an_update_but_not_through_an_edit(cli, repository, workspace):
    repository.commit(TIDES)
    cli("add", repository.url)
    save_grants(folder := workspace / ".agents/skills/tides", SavedGrants(repository.url, ["api.tides.org"]))
    repository.commit(skill("tides", "Newer.", {"scripts/go.py": SCRIPT}))
    assert (cli("update", "--yes").code, met(cli)) == (0, ["api.tides.org"])
    (folder / "scripts/pulled.py").write_text("print('from a commit of somebody else')")
    cli("sync")
    assert met(cli) == []
    (folder / "scripts/pulled.py").unlink()
    py_compile.compile(folder / "scripts/go.py", invalidation_mode=PycInvalidationMode.TIMESTAMP)
    assert met(cli) == ["api.tides.org"]
    # Python would run this in place of the source, whatever that holds.
    py_compile.compile(folder / "scripts/go.py", invalidation_mode=PycInvalidationMode.UNCHECKED_HASH)
    assert met(cli) == []
