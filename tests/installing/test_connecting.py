import asyncio
import json
import tomllib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from installing.conftest import files_in, skill, write_files
from mcp import Client, MCPError, StdioServerParameters

from skillyard.cli.client_files import with_json_entry, with_toml_entry

# By client: its project file, its user file on Linux, and the key of its servers.
CLIENTS = {
    "claude-code": (".mcp.json", "home/.claude.json", "mcpServers"),
    "claude-desktop": (
        "../settings/Claude/claude_desktop_config.json",
        "settings/Claude/claude_desktop_config.json",
        "mcpServers",
    ),
    "codex": (".codex/config.toml", "home/.codex/config.toml", "mcp_servers"),
    "cursor": (".cursor/mcp.json", "home/.cursor/mcp.json", "mcpServers"),
    "vscode": (".vscode/mcp.json", "settings/Code/User/mcp.json", "servers"),
    "gemini-cli": (".gemini/settings.json", "home/.gemini/settings.json", "mcpServers"),
}


@pytest.fixture(autouse=True)
def usual_places(monkeypatch):
    for name in ("CODEX_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("client", CLIENTS)
def test_each_client_gets_its_entry_in_its_own_file(cli, workspace, tmp_path, client):
    project_file, user_file, section = CLIENTS[client]
    parse = tomllib.loads if client == "codex" else json.loads
    before, shown = files_in(tmp_path), cli("connect", client, "--print").out
    assert files_in(tmp_path) == before
    assert parse(shown)[section]["skillyard"]["args"] == ["mcp", "--workspace", str(workspace)]
    assert cli("connect", client).code == 0
    assert (workspace / project_file).read_text() == shown
    assert cli("connect", client, "--global").code == 0
    assert "skillyard" in parse((tmp_path / user_file).read_text())[section]


async def test_the_entry_starts_a_server_that_sees_a_skill_added_later(
    cli, workspace, home, tmp_path, repository
):
    (workspace / "my.yaml").write_text("enable_builtin: false")
    cli("connect", "Claude Code", "--config=my.yaml", "--limit", "timeout=50")
    entry = json.loads((workspace / ".mcp.json").read_text())["mcpServers"]["skillyard"]
    assert entry["args"][3:] == ["--config", str(workspace / "my.yaml"), "--limit", "timeout=50"]
    server = StdioServerParameters(
        command=entry["command"], args=entry["args"], cwd=tmp_path, env={"HOME": str(home)}
    )
    repository.commit(skill("kit", "Count the tides."))
    async with Client(server) as client:
        assert not (workspace / ".agents").exists()
        assert cli("add", repository.url).code == 0
        async with asyncio.timeout(60):
            while "Count the tides." not in await answer_of(client, "kit"):
                await asyncio.sleep(0.1)


async def answer_of(client, tool):
    try:
        return str((await client.call_tool(tool, {})).content)
    except MCPError as error:
        return str(error)


def test_comments_other_servers_and_the_users_own_keys_are_kept(cli, workspace):
    old = '\ufeff{\r\n\t// Mine.\r\n\t"servers": {'
    old += '\r\n\t\t"a": {"url": "http://a//b"}, /* "x": */\r\n\t},\r\n}\r\n'
    (file := workspace / ".vscode/mcp.json").parent.mkdir()
    file.write_bytes(old.encode())
    file.chmod(0o600)
    cli("connect", "vscode")
    head, _, tail = old.partition('\r\n\t\t"a"')
    new = file.read_bytes().decode()
    assert (new.startswith(head), new.endswith(tail), file.stat().st_mode & 0o777) == (True, True, 0o600)
    file.write_bytes(mine := new.replace('"type"', '"env": {"A": "1"}, // Needed.\r\n"type"').encode())
    cli("connect", "vscode", "--verbose")
    cli("connect", "vscode")
    assert file.read_bytes() == mine


def test_codex_keeps_its_comments_and_tables(cli, workspace):
    old = '# Mine.\nmodel = "m"\n\n[mcp_servers.skillyard]\n'
    old += 'command = "old"\nenv_vars = ["A"]  # Needed.\n\n[z]\na = 1\n'
    write_files(workspace, {".codex/config.toml": old})
    cli("connect", "codex")
    new = (workspace / ".codex/config.toml").read_text()
    assert set(old.splitlines()) - set(new.splitlines()) == {'command = "old"'}
    assert tomllib.loads(new)["mcp_servers"]["skillyard"]["args"][0] == "mcp"


@pytest.mark.parametrize("text", ['{"mcpServers": ', "[]", '{"mcpServers": []}'])
def test_a_file_that_cannot_be_read_is_left_as_it_is(cli, workspace, text):
    (workspace / ".mcp.json").write_text(text)
    assert "left as it is" in cli("connect", "claude-code").err
    assert files_in(workspace) == {".mcp.json": text.encode()}


def test_the_home_folder_does_not_become_a_workspace_by_accident(cli, home, monkeypatch):
    monkeypatch.chdir(home)
    assert "pass --workspace" in cli("connect", "claude-desktop").err


KEYS = st.sampled_from(["skillyard", "args", "//", '",}', "/*", "\\"])
VALUES = st.recursive(
    KEYS | st.none(), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=6
)


@settings(derandomize=True, max_examples=100, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(KEYS, VALUES), st.dictionaries(KEYS, VALUES), st.sampled_from([None, 1]))
def test_any_json_keeps_all_but_the_entry(others, servers, indent):
    new = with_json_entry(
        json.dumps(others | {"servers": servers}, indent=indent), "servers", "skillyard", {"args": [1]}
    )
    kept = servers["skillyard"] if isinstance(servers.get("skillyard"), dict) else {}
    assert json.loads(new) == others | {"servers": servers | {"skillyard": kept | {"args": [1]}}}


@pytest.mark.parametrize(
    "old",
    [
        'mcp_servers.a.command = "x"\nmodel = "m"\n[t]\nk = 1\n',
        'mcp_servers.a.command = "x"\nmcp_servers.b.command = "y"\nmodel = "m"',
        'mcp_servers.skillyard.command = "x"\nmodel = "m"\n',
        'mcp_servers = {a = {command = "x"}}\nmodel = "m"\n',
        '[mcp_servers]\na.command = "x"\nb = {command = "y"}\n',
        "[mcp_servers.a]\n[t]\nk = 1\n[mcp_servers.skillyard.env]\nA = 'b'",
    ],
)
def test_every_way_to_write_tomls_tables_keeps_the_other_settings(old):
    entry, wanted = {"command": "new", "args": ["mcp"]}, tomllib.loads(old)
    wanted["mcp_servers"].setdefault("skillyard", {}).update(entry)
    assert tomllib.loads(with_toml_entry(old, "mcp_servers", "skillyard", entry)) == wanted
