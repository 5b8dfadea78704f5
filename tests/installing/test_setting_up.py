import base64
import hashlib
import io
import json
import shutil
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from installing.conftest import read_lock, skill, write_files

from skillyard.loaders.dependencies import pack_key

SHOWS_ALPHA = {"scripts/go.py": "import alpha\nprint('alpha', alpha.VERSION)"}
FROZEN = Path(__file__).with_name("frozen")


@pytest.fixture
def npm_registry(monkeypatch, tmp_path):
    """A registry on loopback, and a function that publishes a package whose install script leaves a mark."""
    answers = {}

    class Registry(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = answers.get(self.path, b"{}")
            self.send_response(200 if self.path in answers else 404)
            self.send_header("Cache-Control", "no-cache")
            self.end_headers()
            self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    def publish(name, version, code, dependencies=None):
        manifest = {"name": name, "version": version, "dependencies": dependencies or {}}
        manifest["scripts"] = {"postinstall": f"touch {tmp_path}/ran"}
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
            for path, text in {"package.json": json.dumps(manifest), "index.js": code}.items():
                (member := tarfile.TarInfo(f"package/{path}")).size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        answers[path := f"/{name}/-/{name}-{version}.tgz"] = packed.getvalue()
        digest = base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
        listing = answers.setdefault(f"/{name}", {"name": name, "versions": {}})
        listing["versions"][version] = manifest | {
            "dist": {"tarball": url + path, "integrity": f"sha512-{digest}"}
        }
        listing["dist-tags"] = {"latest": version}
        return url + path

    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        monkeypatch.setenv("npm_config_registry", url := f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield publish
        server.shutdown()


def test_one_command_gives_a_working_skill_and_sync_the_same_versions(
    cli, repository, publish, workspace, other_machine
):
    publish("alpha", "1.0", requires=["beta"])
    publish("beta", "1.0")
    repository.commit(skill("kit", "First `pip install alpha`.", SHOWS_ALPHA))
    assert cli("add", repository.url, "--yes").code == 0
    assert cli("run", "kit.go").out == "alpha 1.0\n"
    pins = {"found": ["alpha"], "python_versions": {"alpha": "1.0", "beta": "1.0"}}
    assert read_lock(workspace)["kit"]["packages"] == pins
    publish("alpha", "2.0")
    publish("beta", "2.0")
    clone = other_machine()
    assert cli("sync").code == 0
    assert cli("deps", "--json").json[0]["installed"] == pins["python_versions"]
    cli("deps", "install", "kit", "--upgrade")
    assert read_lock(clone)["kit"]["packages"]["python_versions"] == {"alpha": "2.0"}


def test_without_yes_or_a_terminal_no_package_is_installed(cli, repository, publish):
    publish("alpha")
    repository.commit(skill("kit", "First `pip install alpha`.", SHOWS_ALPHA))
    added = cli("add", repository.url, "kit")
    assert (added.code, "skillyard setup kit" in added.err) == (0, True)
    assert "pass --yes" in cli("setup", "kit").err
    assert cli("needs", "kit", "--json").json[0]["met"] is False


def test_an_import_is_never_installed_by_guess(cli, publish, workspace):
    publish("alpha")
    write_files(workspace, skill("kit", files=SHOWS_ALPHA, under=".agents/skills"))
    assert "skillyard deps add kit PACKAGE" in cli("setup", "kit", "--yes").err
    assert cli("run", "kit.go").code != 0


def test_a_package_that_cannot_be_had_does_not_cost_the_others(cli, publish, workspace):
    publish("alpha")
    write_files(workspace, skill("kit", "`pip install absent alpha`", SHOWS_ALPHA, ".agents/skills"))
    done = cli("setup", "kit", "--yes")
    assert (done.code, "absent could not be installed" in done.err) == (1, True)
    assert cli("run", "kit.go").out == "alpha 1.0\n"


def test_a_removed_skill_leaves_no_packages_to_the_next_in_its_place(cli, repository, publish, workspace):
    publish("alpha")
    repository.commit(skill("kit", "First `pip install alpha`.", SHOWS_ALPHA))
    cli("add", repository.url, "--yes")
    cli("remove", "kit")
    write_files(workspace, skill("kit", files=SHOWS_ALPHA, under=".agents/skills"))
    assert cli("deps", "--json").json == []


def test_npm_packages_are_pinned_and_their_install_scripts_never_run(
    cli, repository, npm_registry, workspace, tmp_path, other_machine
):
    npm_registry("left", "1.0.0", "module.exports = require('right')", {"right": "*"})
    npm_registry("right", "1.0.0", "module.exports = 'first'")
    scripts = {
        "old.cjs": "console.log(require('left'))",
        "new.mjs": "import left from 'left'\nconsole.log(left)",
    }
    repository.commit(skill("kit", files={"package.json": '{"dependencies": {"left": "^1"}}', **scripts}))
    assert cli("add", repository.url, "--yes").code == 0
    assert "127.0.0.1" not in (workspace / "skillyard.lock").read_text()
    npm_registry("right", "2.0.0", "module.exports = 'second'")
    other_machine()
    assert cli("sync").code == 0
    assert [cli("run", name).out for name in ("kit.old", "kit.new")] == ["first\n"] * 2
    assert not (tmp_path / "ran").exists()


def test_an_npm_package_cannot_bring_in_another_by_its_address(cli, npm_registry, workspace):
    address = npm_registry("right", "1.0.0", "")
    npm_registry("left", "1.0.0", "", {"right": address})
    write_files(workspace, skill("kit", under=".agents/skills"))
    assert cli("setup", "kit", "--npm", "left", "--yes").code != 0
    assert not list(workspace.parent.glob("my state/**/node_modules"))


def test_what_version_0_2_0_kept_in_the_cache_moves_and_outlives_the_cache(cli, publish, workspace, tmp_path):
    publish("alpha", "1.0")
    publish("alpha", "2.0")
    write_files(workspace, skill("kit", files=SHOWS_ALPHA, under=".agents/skills"))
    cli("deps", "add", "kit", "alpha<2")
    cache, state = tmp_path / "my cache/skillyard", tmp_path / "my state/skillyard"
    cache.mkdir(exist_ok=True)
    (state / "libraries").rename(cache / "libraries")
    record = f"libraries/added/{pack_key(workspace / '.agents/skills/kit')}.json"
    shutil.copy(FROZEN / "added-0.2.0.json", cache / record)
    assert cli("run", "kit.go").out == "alpha 1.0\n"
    assert not (cache / "libraries").exists()
    shutil.rmtree(cache)
    (report,) = cli("deps", "--json").json
    assert (report["status"], report["added"][0]["requirement"]) == ("installed", "alpha<2")
    # 0.2.0 gave this name to an environment for that requirement.
    assert len(list(state.glob("libraries/*/env-af28b4172f83752dd2d9-*"))) == 1


def test_the_frozen_records_of_version_1_open(cli, repository, publish, workspace, tmp_path):
    repository.commit(skill("kit"))
    cli("add", repository.url)
    state = tmp_path / "my state/skillyard"
    (state / "libraries/added").mkdir(parents=True)
    shutil.copy(
        FROZEN / "added.json", state / f"libraries/added/{pack_key(workspace / '.agents/skills/kit')}.json"
    )
    assert [need["source"] for need in cli("deps", "--json").json[0]["added"]] == ["added", "setup"]
    write_files(workspace, {".agents/skills/dropped/SKILL.md": "Text.\n"})
    shutil.copy(FROZEN / "installed.json", state / f"installed/{pack_key(workspace)}.json")
    assert cli("sync", "--json").json["removed"] == ["dropped"]


def test_setup_in_a_clone_keeps_to_the_lock_also_through_a_linked_folder(
    cli, repository, publish, workspace, monkeypatch
):
    (workspace / ".claude/skills").mkdir(parents=True)
    (workspace / ".agents").mkdir()
    (workspace / ".agents/skills").symlink_to("../.claude/skills")
    publish("alpha", "1.0")
    repository.commit(skill("kit", "First `pip install alpha`.", SHOWS_ALPHA))
    cli("add", repository.url, "--yes")
    publish("alpha", "2.0")
    monkeypatch.setenv("XDG_STATE_HOME", f"{workspace}-other-state")
    assert cli("setup", "kit", "--yes").code == 0
    assert cli("run", "kit.go").out == "alpha 1.0\n"
