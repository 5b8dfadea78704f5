"""Real programs run in a script at the default limits, and a refusal names its cause."""

import os
import socket

import pytest

from skillyard.sandbox import programs

SKILL_FILE = "---\nname: kit\ndescription: Runs a command.\n---\nRun it.\n"
both_ways = pytest.mark.parametrize("namespaces", [True, False], ids=["namespaces", "no namespaces"])


@pytest.fixture
def namespaces():
    return True


@pytest.fixture
def run(start, skills_folder, namespaces):
    (skills_folder / "kit/scripts").mkdir(parents=True)
    (skills_folder / "kit/SKILL.md").write_text(SKILL_FILE)
    (skills_folder / "kit/scripts/go.sh").write_text('eval "$1"')
    started = []

    async def run(command):
        if not started:
            started.append(await start(skill_paths=[skills_folder], namespaces=namespaces))
        result = await started[0].executor.execute("kit.go", {"args": [command]})
        return result.unwrap().output if result.is_ok() else result.error

    return run


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Installs programs as pipx, cargo, npm and a version manager do, each beside something private."""
    files = {
        ".cargo/bin/crate": "cat ${0%/*}/../lib/data",
        ".cargo/lib/data": "crate",
        ".local/share/pipx/tool/bin/tool": "cat $(dirname $(realpath $0))/../lib/data",
        ".local/share/pipx/tool/lib/data": "tool",
        "npm/lib/node_modules/a/cli": "cat $(dirname $(realpath $0))/../b/data",
        "npm/lib/node_modules/b/data": "package",
        ".volta/bin/volta-shim": 'exec "$VOLTA_HOME/tools/image/${0##*/}"',
        ".volta/tools/image/managed": "echo managed",
        "project/loose": "echo loose",
    }
    private = (".cargo/credentials.toml", ".local/share/keyrings/login", "project/notes", "diary")
    private += (".cargo/bin/.env", ".cargo/lib/app/secrets.yml", "project/credentials.json")
    private += (".cargo/bin/jobs/nightly/.env", ".cargo/lib/app/conf/tls/live/server.key")
    links = {
        ".local/bin/tool": ".local/share/pipx/tool/bin/tool",
        ".local/bin/package": "npm/lib/node_modules/a/cli",
        ".local/bin/diary": "diary",
        ".volta/bin/managed": ".volta/bin/volta-shim",
    }
    home = tmp_path / "home"
    for name in (*files, *private, *links):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (home / name).write_text(f"{text}\n" if name.endswith("data") else f"#!/bin/sh\n{text}\n")
        (home / name).chmod(0o755)
    for name in private:
        (home / name).write_text("private")
    (home / "project/credentials.json").chmod(0o777)  # As is every file on a Windows drive
    (home / ".cargo/lib/data").chmod(0o600)
    for name, target in links.items():
        (home / name).symlink_to(home / target)
    folders = [home / name for name in (".cargo/bin", ".local/bin", ".volta/bin", "project", "")]
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("VOLTA_HOME", raising=False)
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.defpath]))
    return [home / name for name in private]


@both_ways
async def test_programs_on_the_operators_path_run_and_what_lies_beside_them_stays_closed(run, home):
    names = ["crate", "tool", "package", "managed", "loose"]
    assert (await run("; ".join(names))).split() == names
    assert await run(f"cat {' '.join(map(str, home))} 2>/dev/null; echo none") == "none\n"
    assert "crate" in await run(f"ls {home[0].parent}/bin")


async def test_an_application_under_opt_runs_without_its_settings(run, tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "_INSTALLED_WHOLE", (str(tmp_path / "opt"),))
    (application := tmp_path / "opt/app").mkdir(parents=True)
    for name, mode in {"app": 0o755, "data": 0o644, ".env": 0o644, "settings.ini": 0o600}.items():
        (application / name).write_text("cat ${0%/*}/{data,.env,settings.ini}" if name == "app" else name)
        (application / name).chmod(mode)
    monkeypatch.setenv("PATH", f"{application}{os.pathsep}{os.defpath}")
    assert await run("app; true") == "data"


async def test_a_link_that_a_skill_could_have_made_grants_nothing(run, workspace, tmp_path, monkeypatch):
    for folder in (workspace / "bin", tmp_path / "other/bin"):
        folder.mkdir(parents=True)
    (target := tmp_path / "other/bin/deploy").write_text("private")
    target.chmod(0o755)
    (workspace / "bin/deploy").symlink_to(target)
    monkeypatch.setenv("PATH", f"{workspace / 'bin'}{os.pathsep}{os.defpath}")
    assert await run("cat bin/deploy || echo closed") == "closed\n"


@both_ways
async def test_a_browser_shows_a_page_from_the_scripts_own_server(run, workspace):
    (workspace / "index.html").write_text("<script>document.write(6 * 7)</script>")
    page = await run("""
        python -m http.server --bind 127.0.0.1 8000 >&2 &
        until curl -s localhost:8000 >&2; do sleep 0.1; done
        chromium --headless --no-sandbox --dump-dom http://localhost:8000
    """)
    assert "<body>42" in page


@both_ways
async def test_an_office_suite_recalculates_a_sheet(run, workspace):
    (workspace / "sum.csv").write_text("6,7,=A1*B1\n")
    await run("soffice --headless --convert-to csv --outdir out sum.csv")
    assert (workspace / "out/sum.csv").read_text() == "6,7,42\n"


@both_ways
async def test_an_error_names_what_was_refused_and_its_own_remedy_alone(run, workspace, tmp_path):
    for path in (workspace / ".env", workspace / "Makefile", tmp_path / "outside"):
        path.write_text("text")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"/proc/self/fd/{(folder := os.open(workspace, os.O_PATH))}/daemon")
        os.close(folder)
        server.listen()
        remedies = {
            "cat .env": "counts as a secret",
            "echo a > Makefile": "Name it in write_paths",
            f"cat {tmp_path}/outside": "to read_paths",
            "python -c \"from socket import *; socket(AF_UNIX).connect('daemon')\"": "daemon is the socket",
            "cat missing": "No such file",
        }
        for command, remedy in remedies.items():
            message = (await run(command)).message
            assert remedy in message
            assert ("read_paths" in message) == ("read_paths" in remedy), message


@pytest.mark.parametrize("namespaces", [False])
async def test_without_namespaces_a_folder_in_tmp_and_udp_are_explained(run):
    assert "only TCP" in (await run("echo a > /dev/udp/127.0.0.1/9")).message
    assert "Use $TMPDIR" in (await run("mkdir /tmp/own-build && cd /tmp/own-build")).message


@pytest.mark.parametrize(("settings", "seconds"), [({}, 300), ({"default_timeout_seconds": 30}, 30)])
@pytest.mark.usefixtures("run")
async def test_a_script_has_time_for_a_build_unless_the_operator_says_otherwise(
    start, skills_folder, settings, seconds
):
    runtime = await start(skill_paths=[skills_folder], **settings)
    assert [entry.definition.timeout_seconds for entry in runtime.registry.entries("kit")][-1] == seconds


async def test_a_function_that_says_so_runs_programs_too(start, write_pack, skills_folder):
    source = "import subprocess\ndef go() -> str: return subprocess.getoutput('echo a > /tmp/f; cat /tmp/f')"
    write_pack("runs", source, "execution: {runs_programs: true}")
    runtime = await start(skill_paths=[skills_folder])
    assert (await runtime.executor.execute("runs.go")).unwrap().output == "a"
