"""A shell for a skill, and what it shares with that skill's scripts."""

import asyncio

import pytest

from skillyard.providers import Toolbox


async def test_a_skill_s_shell_has_its_folder_read_only(start_agent, write_skill):
    folder = write_skill("notes", {"helper.py": "WORD = 'found'", ".env": "TOKEN=1"})
    agent = await start_agent()
    command = "echo $SKILL_DIR; python -c 'import helper; print(helper.WORD)'"
    assert await agent.ok(command, skill="notes") == f"{folder}\nfound\n"
    assert await agent.fails("touch $SKILL_DIR/x || cat $SKILL_DIR/.env", skill="notes")
    assert await agent.fails(f"cat {folder}/helper.py")
    assert "Did you mean 'notes'" in (await agent.call("shell", command="true", skill="ntoes")).message


async def test_it_needs_the_skill_s_permissions_and_gets_no_raw_variable(
    start_agent, write_skill, monkeypatch
):
    monkeypatch.setenv("BANK_KEY", "raw-value-of-the-key")
    manifest = "permissions: [bank]\nexecution: {environment: [BANK_KEY]}"
    write_skill("bank", {"pack.yaml": manifest, "scripts/keep.sh": "echo $BANK_KEY > ~/kept"})
    agent = await start_agent(allow_env={"bank": ["BANK_KEY"]}, user_permissions={"ann": ["bank"]})
    assert (await agent.call("shell", command="true", skill="bank")).code == "permission_denied"
    (await agent.runtime.executor.execute("bank.keep", {}, "ann")).unwrap()
    assert await agent.ok("echo ${BANK_KEY-none}; ls ~", skill="bank", user="ann") == "none\n"


async def test_home_lasts_for_each_pack_user_and_workspace(start_agent, write_skill, tmp_path, namespaces):
    for name in ("one", "two"):
        write_skill(name, {"scripts/count.sh": "echo x >> ~/calls; chmod 600 ~/calls; wc -l < ~/calls"})

    async def count(agent, pack="one", user=None):
        return (await agent.runtime.executor.execute(f"{pack}.count", {}, user)).unwrap().output

    assert await count(await start_agent(namespaces=namespaces)) == 1
    agent = await start_agent(namespaces=namespaces)
    assert [await count(agent), await count(agent, "two"), await count(agent, user="bob")] == [2, 1, 1]
    lines, home = (await agent.ok("wc -l < ~/calls; echo ~", skill="one")).split()
    assert lines == "2"
    assert await agent.fails(f"cat {home}/calls", skill="two")
    (tmp_path / "elsewhere").mkdir()
    assert await count(await start_agent(workspace=tmp_path / "elsewhere")) == 1


async def test_home_is_no_part_of_a_change_at_default_settings(start_agent):
    agent = await start_agent(state_dir=None)
    result = await agent.call("shell", command="touch ~/cache made; ls ~")
    assert result.output["stdout"] == "cache\n"
    assert result.metadata["changes"] == [{"path": "made", "kind": "added"}]


async def test_a_home_past_its_limit_is_named_and_kept(start_agent):
    home = (await (await start_agent()).ok("head -c 3000000 /dev/zero > ~/big; echo ~")).strip()
    error = await (await start_agent(home_limit_mb=2)).call("shell", command="true")
    assert error.code == "limit_exceeded"
    assert home in error.message
    assert "home_limit_mb" in error.message


async def test_a_state_folder_inside_the_workspace_stays_closed(start_agent, workspace, outside):
    (workspace / "state/homes").mkdir(parents=True)
    (workspace / "state/homes/other").write_text("private")
    agent = await start_agent(state_dir=workspace / "state")
    assert await agent.ok("touch ~/x; git config user.email") == "ada@example.invalid\n"
    assert await agent.fails("cat state/homes/other")


@pytest.mark.parametrize("watching", [False, True])
async def test_a_plugin_s_skill_finds_the_plugin_s_shared_code(start_agent, write_skill, tmp_path, watching):
    plugin = tmp_path / "orchard"
    script = "import pathlib, sys\nsys.path[0] = str(pathlib.Path(__file__).parents[3] / 'lib')\nimport trees"
    instructions = "Run `python ${CLAUDE_PLUGIN_ROOT}/skills/prune/scripts/when.py`."
    write_skill(
        "prune", {"scripts/when.py": f"{script}\nprint(trees.MONTH)"}, instructions, plugin / "skills"
    )
    for name, text in {
        ".claude-plugin/plugin.json": "{}",
        "lib/trees.py": "MONTH = 'March'",
        "lib/.env": "x",
    }.items():
        (plugin / name).parent.mkdir(exist_ok=True)
        (plugin / name).write_text(text)
    agent = await start_agent(skill_paths=[plugin])
    if watching:
        await agent.runtime.watch()
    execute = agent.runtime.executor.execute
    assert (await execute("prune.when")).unwrap().output == "March\n"
    told = (await execute("prune")).unwrap().output
    assert 'workspace.shell and skill="prune"' in told["how_to_run"]
    assert await agent.ok(told["instructions"].split("`")[1], skill="prune") == "March\n"
    assert await agent.ok("cat $CLAUDE_PLUGIN_ROOT/lib/trees.py", skill="prune") == "MONTH = 'March'"
    assert await agent.fails("cat $CLAUDE_PLUGIN_ROOT/lib/.env || touch $CLAUDE_PLUGIN_ROOT/x", skill="prune")


async def test_a_program_must_ask_for_the_pack_and_its_callers_need_the_permission(
    start, write_skill, skills_folder
):
    write_skill("notes", {"scripts/say.sh": "echo hi"})
    runtime = await start(enable_builtin=True, skill_paths=[skills_folder])
    error = (await runtime.executor.execute("workspace.shell", {"command": "true"})).unwrap_err()
    assert error.code == "not_found"
    assert "builtin_skills" in error.message
    assert "no shell" in (await runtime.executor.execute("notes")).unwrap().output["how_to_run"]
    runtime = await start(
        enable_builtin=True, builtin_skills=["workspace"], user_permissions={"ann": ["workspace"]}
    )
    assert (
        await runtime.executor.execute("workspace.read_file", {"path": "a"})
    ).unwrap_err().code == "permission_denied"
    listed = [
        [tool.name for tool in Toolbox(runtime).tools(user) if "workspace" in tool.name]
        for user in (None, "ann")
    ]
    assert list(map(len, listed)) == [0, 6]


async def test_a_confined_function_cannot_reach_the_workspace_through_the_pack(
    start_agent, write_pack, workspace
):
    write_pack(
        "relay",
        """
        from skillyard import Context
        async def ask(name: str, params: dict, context: Context):
            return await context.call(name, params)
        """,
    )
    (workspace / "a").write_text("x")
    agent = await start_agent()
    await agent.call("write_file", path="b", content="x")
    for name, params in {
        "shell": {"command": "cat a"},
        "read_file": {"path": "a"},
        "write_file": {"path": "a", "content": ""},
        "changes": {},
        "undo": {},
    }.items():
        outcome = await agent.runtime.executor.execute(
            "relay.ask", {"name": f"workspace.{name}", "params": params}
        )
        assert outcome.unwrap_err().code == "permission_denied", name


async def test_a_skill_s_shell_has_its_hosts_and_a_stand_in_for_its_key(
    start_agent, write_skill, monkeypatch
):
    heard = []

    async def answer(reader, writer):
        heard.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nhi")
        writer.close()
        await writer.wait_closed()

    monkeypatch.setenv("TIDE_KEY", key := "real-key-0123456789abcdef")
    write_skill("tides")
    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        host = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        agent = await start_agent(secrets={"TIDE_KEY": {"host": host, "packs": ["tides"]}})
        fetch = f'curl -sS -H "Authorization: Bearer $TIDE_KEY" http://{host}/'
        assert await agent.ok(fetch, skill="tides") == "hi"
        stand_in = await agent.ok("echo -n $TIDE_KEY | rev", skill="tides")
        assert stand_in not in ("", key[::-1])
        plain = await agent.call("shell", command=fetch)
    assert plain.output["exit_code"] != 0
    assert f"--allow-network workspace:{host}" in str(plain.metadata)
    assert [key.encode() in request for request in heard] == [True]


async def test_the_pack_stays_listed_among_many_skills(start_agent, write_skill):
    for number in range(4):
        write_skill(f"skill{number}")
    for most, listed in ((4, 4), (3, 0)):
        names = [tool.name for tool in Toolbox((await start_agent(max_listed_skills=most)).runtime).tools()]
        assert sum(name.startswith("workspace") for name in names) == 6
        assert sum(name.startswith("skill") for name in names) == listed
