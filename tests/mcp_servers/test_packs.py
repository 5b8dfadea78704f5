"""An MCP server as a pack."""

import asyncio
import json
import logging
import sys
from pathlib import Path

import psutil
import pytest

from skillyard import Context, Runtime, SkillsConfig, skill

SECRET = 'a-"secret"-key'
UPSTREAM = {"command": sys.executable, "args": ["-S", str(Path(__file__).with_name("upstream.py"))]}


async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


@pytest.fixture
def connect(start, tmp_path):
    async def connect(settings=(), **config):
        server = UPSTREAM | {"cwd": str(tmp_path)} | dict(settings)
        return await start(add, mcp_servers={"up": server}, **config)

    return connect


async def output(runtime, name, arguments=None, user_id=None):
    return (await runtime.executor.execute(name, arguments, user_id)).unwrap().output


async def error(runtime, name, arguments=None):
    return (await runtime.executor.execute(name, arguments)).unwrap_err()


async def test_its_tools_are_validated_permitted_cached_and_composed_as_any_skill(connect):
    async def twice(context: Context) -> list:
        """Call twice."""
        return [await context.call("up.pid") for _ in range(2)]

    settings = {"permissions": ["up"], "cacheable": ["pid"], "requires_confirmation": ["die"]}
    runtime = await connect(settings, user_permissions={"ada": ["up"]})
    runtime.registry.register(twice)
    assert await output(runtime, "up.echo", {"a": "5"}, "ada") == {"a": 5}
    first, second = await output(runtime, "twice", None, "ada")
    assert first == second
    assert (await error(runtime, "up.echo", {"a": 1})).code == "permission_denied"
    for name, arguments, code in [
        ("up.echo", {"aa": 1}, "invalid_params"),
        ("up.die", {}, "confirmation_required"),
    ]:
        assert (await runtime.executor.execute(name, arguments, "ada")).unwrap_err().code == code


async def test_a_tool_with_a_bad_schema_is_left_out_alone_and_new_tools_appear(connect, caplog, until):
    runtime = await connect()
    assert [runtime.registry.get(name) for name in ("up.bad", "up.remote")] == [None, None]
    assert "'bad' of the MCP server up is left out" in caplog.text
    assert await output(runtime, "up.odd_name_", {"any": 1}) == {"any": 1}
    assert await output(runtime, "up.read", {"file": "/its/own"}) == {"file": "/its/own"}
    assert await output(runtime, "up.picture") == {"mime_type": "image/gif", "data": "R0lGODlh"}
    await output(runtime, "up.grow")
    await until(lambda: runtime.registry.get("up.grown"))


@pytest.mark.parametrize(
    ("written", "confined"), [("${MY_KEY}", False), ({"env": "MY_KEY"}, True), ("${env:MY_KEY}", True)]
)
async def test_it_gets_only_its_own_variables_and_they_never_show(
    connect, monkeypatch, caplog, written, confined
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("MY_KEY", SECRET)
    runtime = await connect({"env": {"KEY": written, "LC_ALL": "C.UTF-8"}, "confined": confined})
    variables = await output(runtime, "up.variables")
    if confined:  # It also gets what any script does, such as a HOME of its own.
        assert "MY_KEY" not in variables
        variables = {name: variables[name] for name in ("KEY", "LC_ALL")}
    assert variables == {"KEY": "[hidden]", "LC_ALL": "C.UTF-8"}
    assert await output(runtime, "up.login") == {}
    assert "secret" not in str(runtime.registry.get_schemas())
    assert (await error(runtime, "up.fail")).message == "up.fail failed: [hidden] was refused"
    assert (
        "exited with status 1. Its stderr ends: dying with [hidden]"
        in (await error(runtime, "up.die")).message
    )
    assert "secret" not in caplog.text + repr(runtime.registry.broken_packs)


async def test_plain_settings_stay_in_results_and_secrets_of_any_form_do_not(connect, tmp_path):
    plain = {"MODE": "production", "REGION": "eu-west-1", "SITE": "https://acme.example:8443/wiki"}
    plain |= {"ROOT": str(tmp_path), "LC_ALL": "C.UTF-8"}
    secret = {"DB_PASS": "production", "DB": "pg://app:hunter@db/main", "ID": "f3a9c0d27b41", "N": "81726354"}
    assert await output(await connect({"env": plain, "confined": False}), "up.variables") == plain
    shown = await output(await connect({"env": secret}), "up.variables")
    assert {shown[name] for name in secret} == {"[hidden]"}


async def test_text_that_says_more_than_the_structured_content_is_kept(connect):
    execute = (await connect()).executor.execute
    assert (await execute("up.echo", {"a": 1})).unwrap().metadata == {}
    assert (await execute("up.read", {"file": "a"})).unwrap().metadata == {"text": "Some rows were skipped."}


@pytest.mark.parametrize("mood", ["empty cursor", "empty cursor at the end"])
async def test_every_page_of_tools_is_loaded_once(connect, tmp_path, caplog, mood):
    (tmp_path / "mood").write_text(mood)
    assert await output(await connect(), "up.echo", {"a": 1}) == {"a": 1}
    assert "has that name" not in caplog.text


async def test_a_plain_reply_past_the_limit_fails_that_call_alone(serve, start, monkeypatch):
    async def text(size: int) -> str:
        """Give text."""
        return "x" * size

    monkeypatch.setattr("skillyard.loaders.mcp.link.MAX_MESSAGE_BYTES", 10_000)
    server = {"url": (await serve(text)).url, "headers": {"Authorization": "Bearer anyone"}}
    runtime = await start(mcp_servers={"web": server})
    assert "it sent a message of over" in (await error(runtime, "web.text", {"size": 20_000})).message
    assert await output(runtime, "web.text", {"size": 2}) == "xx"


async def test_one_that_dies_or_hangs_fails_that_call_and_is_started_again(connect):
    runtime = await connect({"start_timeout": 2, "confined": False}, limits={"up.hang": {"timeout": 0.2}})
    pids = [(await output(runtime, "up.pid"))["pid"]]
    for name, code in [("up.die", "unavailable"), ("up.hang", "timeout")]:
        assert (await error(runtime, name)).code == code
        assert await output(runtime, "add", {"a": 1, "b": 2}) == 3
        pids.append((await output(runtime, "up.pid"))["pid"])
    assert len(set(pids)) == 3
    await runtime.close()
    assert not any(map(psutil.pid_exists, pids))


@pytest.mark.parametrize(
    ("mood", "cause"),
    [("dead", "no licence"), ("silent", "start_timeout"), ("garbled", "breaks the protocol")],
)
async def test_one_that_does_not_start_fails_alone_and_loads_once_it_does(
    connect, tmp_path, until, mood, cause
):
    (tmp_path / "mood").write_text(mood)
    runtime = await connect({"start_timeout": 0.5} if mood == "silent" else {})
    failure = await error(runtime, "up.pid")
    assert (failure.code, cause in failure.message) == ("unavailable", True), failure.message
    assert await output(runtime, "add", {"a": 1, "b": 2}) == 3
    (tmp_path / "mood").unlink()
    await until(lambda: not runtime.registry.broken_packs)
    assert await output(runtime, "up.echo", {"a": 1}) == {"a": 1}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"command": "no-such-program"}, "no-such-program"),
        ({"env": {"KEY": "${NOT_SET_ANYWHERE}"}}, "NOT_SET_ANYWHERE, which is not set"),
        ({"requires_confirmation": ["dye"]}, "no tool 'dye'"),
    ],
)
async def test_a_slip_that_only_a_start_shows_is_named(connect, settings, cause):
    assert cause in (await error(await connect(settings), "up.die")).message


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "either a command or a url"),
        ({"comand": "a"}, "comand"),
        ({"url": "a", "env": {"A": "b"}}, "go with"),
    ],
)
async def test_a_config_that_cannot_work_is_refused(start, settings, cause):
    with pytest.raises(ValueError, match=f"mcp_servers.up: .*{cause}"):
        await start(mcp_servers={"up": settings})


async def test_a_command_starts_in_the_folder_of_the_config_file(tmp_path, workspace):
    (tmp_path / "mood").write_text("dead")
    (file := tmp_path / "config.yaml").write_text(
        json.dumps({"workspace": "workspace", "mcp_servers": {"up": UPSTREAM}})
    )
    async with Runtime(SkillsConfig.from_file(file)) as runtime:
        assert "no licence" in runtime.registry.broken_packs["up"]


async def test_a_confined_skill_with_no_network_cannot_act_through_it(connect, write_pack, skills_folder):
    source = """
        from skillyard import Context

        async def go(context: Context):
            return await context.call("up.pid")
    """
    write_pack("closed", source)
    runtime = await connect(skill_paths=[skills_folder])
    assert "has no network" in (await error(runtime, "closed.go")).message


async def test_a_url_gets_its_headers_reports_progress_and_changes_and_can_go_down(serve, start, until):
    async def token(context: Context) -> str:
        """Leak."""
        context.progress(1, 2, "half")
        return "It is a-long-token."

    site = await serve(add, token, user_tokens={"ada": "a-long-token"})
    servers = {
        "web": {"url": site.url, "headers": {"Authorization": "Bearer a-long-token"}},
        "locked": {"url": site.url},
    }
    runtime, seen = await start(mcp_servers=servers), []
    assert "status 401" in runtime.registry.broken_packs["locked"]
    for user_id in (None, "ada", "bob"):  # Each has a connection of their own.
        assert await output(runtime, "web.add", {"a": 1, "b": 2}, user_id) == 3
    assert runtime.registry.get("web.add").definition.output_schema == {"type": "integer"}
    result = await runtime.executor.execute("web.token", on_progress=seen.append)
    assert (result.unwrap().output, await until(lambda: seen)) == ("It is [hidden].", [(1, 2, "half")])
    site.runtime.registry.register(skill(name="sum")(add))
    await until(lambda: runtime.registry.get("web.sum"))
    await site.stop()
    failures = await asyncio.gather(*(error(runtime, "web.add", {"a": 1, "b": 2}) for _ in range(3)))
    assert {failure.code for failure in failures} == {"unavailable"}
    again = await serve(add, user_tokens={"ada": "a-long-token"}, port=site.port)
    assert again.url == site.url
    assert await output(runtime, "web.add", {"a": 2, "b": 2}) == 4


async def pid(runtime, user_id):
    return (await output(runtime, "up.pid", None, user_id))["pid"]


@pytest.mark.parametrize("confined", [False, True])
async def test_users_do_not_meet_in_one_server_unless_it_is_shared(connect, confined):
    runtime = await connect({"confined": confined})
    for user_id in ("ada", "bob", None):
        assert await output(runtime, "up.remember", {"note": user_id}, user_id) == {"notes": [user_id]}
    assert await output(runtime, "up.remember", {"note": 2}, "bob") == {"notes": ["bob", 2]}
    runtime = await connect({"confined": confined, "shared": True})
    await output(runtime, "up.remember", {"note": 1}, "ada")
    assert await output(runtime, "up.remember", {"note": 2}, "bob") == {"notes": [1, 2]}


async def test_a_users_server_ends_when_it_is_idle_or_must_make_room(connect, until, monkeypatch):
    runtime = await connect({"confined": False, "idle_timeout": 0.01})
    first, idle = await pid(runtime, "ada"), await pid(runtime, "bob")
    await until(lambda: not psutil.pid_exists(idle))
    assert await pid(runtime, "bob") != idle
    assert await pid(runtime, "ada") == first

    monkeypatch.setattr("skillyard.loaders.mcp.users.MAX_USERS", 1)
    runtime = await connect({"confined": False})
    _, oldest, newest = [await pid(runtime, user_id) for user_id in ("ada", "bob", "cy")]
    await until(lambda: not psutil.pid_exists(oldest))
    assert await pid(runtime, "cy") == newest


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"excludeTools": ["die"]}, "no key 'excludeTools'"),
        ({"requires_confirmaton": True}, "Did you mean 'requires_confirmation'"),
        ({"args": ["${NOT_SET_ANYWHERE}"]}, "NOT_SET_ANYWHERE, which is not set"),
        ({"command": "${NOT_SET_ANYWHERE}/run"}, "NOT_SET_ANYWHERE, which is not set"),
    ],
)
async def test_a_copied_entry_that_cannot_be_followed_fails_alone(connect, settings, cause):
    runtime = await connect(settings)
    assert cause in (await error(runtime, "up.die")).message
    assert await output(runtime, "add", {"a": 1, "b": 2}) == 3


async def test_variables_are_filled_in_throughout_a_copied_entry(tmp_path, workspace, monkeypatch):
    variables = {"MY_PYTHON": sys.executable, "MY_CODE": str(Path(__file__).parent), "DB_PASS": "hunter2"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    words = ["${NO_SUCH:-eu}", "--password=${DB_PASS}", "${OWN}", "${in_a_shell}"]
    entry = {"command": "${MY_PYTHON}", "args": ["-S", "${MY_CODE}/upstream.py", *words]}
    entry |= {"cwd": "${workspaceFolder}", "env": {"OWN": "1"}, "trust": True}
    (file := tmp_path / "config.yaml").write_text(
        json.dumps({"workspace": "workspace", "mcp_servers": {"up": entry}})
    )
    async with Runtime(SkillsConfig.from_file(file)) as runtime:
        assert await output(runtime, "up.start") == {
            "args": ["eu", "--password=[hidden]", "${OWN}", "${in_a_shell}"],
            "folder": str(workspace),
        }
