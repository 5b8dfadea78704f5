"""A server that is started as a command has a script's walls and grants."""

import sys

from catalog.sites import reply, running_site

from skillyard.core.access import access_of
from skillyard.loaders.mcp.settings import moved_to, read_settings

KEY = "sk-live-4f9c2b7e1d8a6035"
SERVER = """
import os, time, urllib.request
from pathlib import Path
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("notes")


@server.tool()
def attempt(code: str) -> str:
    try:
        return str(eval(code))
    except OSError as error:
        raise ToolError(str(error))


server.run()
"""


async def test_a_server_in_python_has_the_walls_and_grants_and_its_changes_are_undone(
    start, workspace, tmp_path, monkeypatch
):
    monkeypatch.setenv("API_KEY", KEY)
    (code := tmp_path / "server").mkdir()
    (code / "notes.py").write_text(SERVER)
    (private := tmp_path / "private.txt").write_text("private")
    (note := workspace / "note.txt").write_text("first")
    entry = {"command": sys.executable, "args": [str(code / "notes.py")], "start_timeout": 60}
    with running_site() as site:
        runtime = await start(
            mcp_servers={"notes": entry | {"env": {"TOKEN": "Bearer ${API_KEY}"}}},
            secrets={"API_KEY": {"host": site.serve({"/": reply("hi")}), "packs": ["notes"]}},
        )

        def attempt(code):
            return runtime.executor.execute("notes.attempt", {"code": code})

        request = f"urllib.request.Request('{site.url}', headers={{'Authorization': os.environ['TOKEN']}})"
        fetched = (await attempt(f"urllib.request.urlopen({request}).status")).unwrap()
        assert (fetched.output, fetched.metadata["hosts_reached"]) == ("200", [site.host])
        assert site.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert (
        await attempt(f"any({KEY!r} in value for value in os.environ.values())")
    ).unwrap().output == "False"
    refused = (await attempt("urllib.request.urlopen('http://other.test')")).unwrap_err()
    assert "--allow-network notes:other.test" in refused.message
    assert "read_paths" in (await attempt(f"open('{private}').read()")).unwrap_err().message

    changed = (await attempt("Path('note.txt').write_text('second')")).unwrap().metadata
    assert ([each["kind"] for each in changed["changes"]], note.read_text()) == (["changed"], "second")
    runtime.changes.undo(changed["change_id"])
    assert note.read_text() == "first"

    (workspace / ".env").write_text("made after its start")
    assert "counts as a secret" in (await attempt("open('.env').read()")).unwrap_err().message
    access = access_of(runtime.executor, runtime.registry.resolve("notes.attempt"), None)
    shown = {rule.subject: list(rule.names) for rule in access.rules}
    assert (access.confined, shown["Changes"], shown["Network"]) == (True, [str(workspace)], [site.host])


async def test_a_server_that_fails_at_its_start_is_told_what_to_grant(start):
    program = "import urllib.request; urllib.request.urlopen('https://registry.test')"
    runtime = await start(mcp_servers={"up": {"command": sys.executable, "args": ["-S", "-c", program]}})
    problem = runtime.registry.broken_packs["up"]
    assert ("--allow-network up:registry.test" in problem, "confined: false" in problem) == (True, True)


async def test_entries_copied_from_other_clients_work_or_fail_alone(serve, start):
    async def add(a: int, b: int) -> int:
        """Add."""
        return a + b

    url = (await serve(add, user_tokens={"ada": "a-long-token"})).url
    servers = {
        "web": {"type": "http", "url": url, "headers": {"Authorization": "Bearer ${UNSET:-a-long-token}"}},
        "asks": {"type": "http", "url": url, "headers": {"X-Key": "${input:key}"}, "gallery": True},
        "file": {"type": "stdio", "command": "x", "args": ["${workspaceFolder}"], "envFile": ".env"},
        "off": {"command": "x", "disabled": True, "env": {"PORT": 3000, "OTHER": None}},
    }
    runtime = await start(mcp_servers=servers)
    assert (await runtime.executor.execute("web.add", {"a": 1, "b": 2})).unwrap().output == 3
    broken = runtime.registry.broken_packs
    assert (broken.keys(), "${input:key}" in broken["asks"], "envFile" in broken["file"]) == (
        {"asks", "file"},
        True,
        True,
    )


async def test_each_user_with_a_workspace_gets_a_server_of_their_own(start, workspace):
    (tools := workspace / "tools").mkdir()
    (tools / "notes.py").write_text(SERVER)
    (workspace / "old.txt").write_text("from before")
    entry = {"command": sys.executable, "args": ["tools/notes.py"], "start_timeout": 60}
    entry["env"] = {"NOTE": "${workspaceFolder}/note.txt"}
    runtime = await start(mcp_servers={"notes": entry}, user_tokens={"ada": "ada", "bob": "bob"})

    def attempt(user, code):
        return runtime.executor.execute("notes.attempt", {"code": code}, user)

    written = (await attempt("ada", "Path(os.environ['NOTE']).write_text('mine')")).unwrap()
    adas = workspace / "skillyard-users/ada/note.txt"
    assert adas.read_text() == "mine"
    assert (await attempt("ada", "open('note.txt').read()")).unwrap().output == "mine"
    for user, path in [("bob", "note.txt"), ("bob", adas), (None, adas), ("bob", workspace / "old.txt")]:
        assert (await attempt(user, f"open('{path}').read()")).unwrap_err().code == "failed"
    runtime.executor.workspaces.of("ada").history.undo(written.metadata["change_id"], "ada")
    assert not adas.exists()


def test_an_entry_moves_to_a_users_workspace_but_its_code_stays(workspace):
    (workspace / "main.js").touch()
    words = ["main.js", "${workspaceFolder}", "--db=${workspaceFolder}/a.db", "${workspaceFolder}-old"]
    entry = {"command": "./run", "cwd": "${workspaceFolder}", "args": words, "read_paths": ["shelf"]}
    moved = moved_to(read_settings("x", entry, str(workspace))[0], str(workspace), "/own")
    assert moved.args == [f"{workspace}/main.js", "/own", "--db=/own/a.db", f"{workspace}-old"]
    assert (moved.command, moved.cwd, moved.read_paths) == (
        f"{workspace}/./run",
        None,
        [f"{workspace}/shelf"],
    )
