import asyncio
import os
import random

import anyio
import psutil
import pytest

from skillyard.sandbox.shell.output import KEPT_BYTES, Output

IS_ALIVE = "kill -0 $(cat {0}) 2>/dev/null && ! grep -qs 'State:.Z' /proc/$(cat {0})/status"


async def test_any_exit_code_is_a_result(agent, workspace):
    assert await agent.run("pwd; printf 'é\\0'; echo err >&2; (exit 3)") == {
        "exit_code": 3,
        "stdout": f"{workspace}\né\0",
        "stderr": "err\n",
    }
    assert (await agent.run("\nno-such-program"))[
        "stderr"
    ] == "bash: line 2: no-such-program: command not found\n"


async def test_a_session_keeps_its_state_and_shares_none(start_agent, namespaces):
    agent = await start_agent(namespaces=namespaces)
    await agent.ok("mkdir sub; cd sub; A=1; declare -a B=(x y); f() { echo f; }; echo kept > $TMPDIR/note")
    look = 'echo "${PWD##*/} $A ${B[1]}"; f; cat $TMPDIR/note'
    assert await agent.ok(look) == "sub 1 y\nf\nkept\n"
    for other in ({"session": "other"}, {"user": "bob"}):
        assert (await agent.run(look, **other))["stdout"] == "workspace  \n"


async def test_nothing_that_a_command_does_hangs_or_loses_the_session(agent):
    await agent.ok("mkdir sub; cd sub; export A=1; unset LANG; sleep 600 & echo $! > /tmp/pid")
    for command, exit_code in {
        "exit 7": 7,
        "exit": 0,
        "if then": 2,
        "echo 'open": 2,
        "cat <<EOF": 0,
        "cat; read line": 1,
        "set -eu; false; echo unreached": 1,
        "set -eux": 0,
        "false; echo $UNSET": 0,
        "exec true": 0,
        "exec >/dev/null 2>&1 <&-": 0,
        "trap 'echo bye' EXIT; exit 4": 4,
        "kill -9 $$": 137,
        "break 5": 0,
        "continue": 0,
        "set; declare -p; env": 0,
        "printf() { :; }; read() { :; }; IFS=x; set -C": 0,
        "# only a comment": 0,
    }.items():
        assert (await agent.run(command, timeout=20))["exit_code"] == exit_code, command
        state = await agent.run(f'echo "${{PWD##*/}} $A ${{LANG-unset}}"; {IS_ALIVE.format("/tmp/pid")}')
        assert state == {"exit_code": 0, "stdout": "sub 1 unset\n", "stderr": ""}, command


async def test_a_command_whose_bash_is_killed_leaves_nothing_running(agent):
    killed = await agent.run("sh -c 'echo $$ > /tmp/pid; kill -9 $PPID; exec sleep 600'; true")
    assert killed["exit_code"] == 137
    await agent.ok(f"while {IS_ALIVE.format('/tmp/pid')}; do sleep 0.01; done", timeout=20)


@pytest.mark.parametrize("waits", ["sleep 600", "trap '' TERM; while :; do sleep 0.01; done"])
async def test_a_timeout_ends_only_that_command(start_agent, namespaces, waits):
    agent = await start_agent(namespaces=namespaces)
    await agent.ok("A=1; sleep 600 & echo $! > earlier")
    command = f"(setsid sleep 600 & echo $! > child); echo so far; echo trouble >&2; {waits}"
    error = await agent.call("shell", command=command, timeout=1.5)
    assert error.code == "timeout"
    assert "so far" in error.message
    assert "`timeout`" in error.message
    assert (error.metadata["stdout"], error.metadata["stderr"][:8]) == ("so far\n", "trouble\n")
    assert [change["path"].rpartition("/")[2] for change in error.metadata["changes"]] == ["child"]
    assert await agent.ok(f"echo $A; {IS_ALIVE.format('earlier')}") == "1\n"
    assert await agent.fails(IS_ALIVE.format("child"))


async def test_a_cancelled_command_is_asked_only_once_to_end(agent, workspace):
    heard = asyncio.Queue()
    command = "trap '' TERM; : > log; (trap 'echo asked >> log' TERM; echo ready; while :; do :; done)"
    running = asyncio.create_task(agent.call("shell", command=command, on_progress=heard.put_nowait))
    await heard.get()
    running.cancel()
    await asyncio.wait([running])
    assert (workspace / "log").read_text().count("asked") <= 1  # On a busy machine SIGKILL may come first.


async def test_output_streams_and_a_cancelled_command_keeps_it(agent):
    await agent.ok("A=1")
    heard = asyncio.Queue()
    command = "sleep 600 & echo $! > /tmp/child; echo started; wait"
    running = asyncio.create_task(agent.call("shell", command=command, on_progress=heard.put_nowait))
    assert (await heard.get()).message == "started\n"
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    after = await agent.call("shell", command=f"echo $A; {IS_ALIVE.format('/tmp/child')}")
    assert (after.output["stdout"], after.output["exit_code"]) == ("1\n", 1)
    assert after.metadata["cancelled_command"]["stdout"] == "started\n"


async def test_a_session_outlives_a_cancel_scope_such_as_the_mcp_sdks(agent):
    # Often enough that a cancellation also meets `sleep` between its fork and its exec.
    for number in range(20):
        await agent.ok(f"A={number}")
        scope = anyio.CancelScope()  # It cancels anew at every `await`.
        with scope:
            command = "echo started; sleep 600"
            await agent.call("shell", command=command, on_progress=lambda _, scope=scope: scope.cancel())
        assert scope.cancelled_caught
        assert await agent.ok("echo $A") == f"{number}\n"


async def test_options_outlive_an_exit_and_export_nothing_of_the_sessions(agent):
    await agent.ok("set -a -o pipefail; shopt -s extglob")
    await agent.ok("f() { case $1 in +(a)) echo matched;; esac; }; exit")
    long_comment = "#" * 200_000
    assert await agent.ok(f"f aa; false | true; echo $?; B=2; printenv B {long_comment}") == "matched\n1\n2\n"


async def test_output_is_bounded(start_agent):
    agent = await start_agent(limits={"workspace": {"output_limit_mb": 8}})
    text = await agent.ok("seq 500000")
    assert text.startswith("1\n2\n")
    assert text.endswith("\n500000\n")
    assert "bytes left out" in text
    assert len(text) < 2 * KEPT_BYTES + 200
    error = await agent.call("shell", command="yes")
    assert error.code == "limit_exceeded"
    assert "output_limit_mb" in error.message
    assert await agent.ok("echo next") == "next\n"


def test_however_output_arrives_its_start_and_end_are_kept():
    chance = random.Random(1)
    for size in (0, 10, KEPT_BYTES, 2 * KEPT_BYTES, 2 * KEPT_BYTES + 1, 5 * KEPT_BYTES):
        data, output, at = chance.randbytes(size).hex()[:size], Output(), 0
        while at < size:
            output.add(data[at : (at := at + chance.randint(1, 70_000))].encode())
        if size <= 2 * KEPT_BYTES:
            assert output.text() == data
        else:
            start, note, end = output.text().split("\n")
            assert (start, end) == (data[:KEPT_BYTES], data[-KEPT_BYTES:])
            assert note.startswith(f"[{size - 2 * KEPT_BYTES:,} bytes")


async def test_commands_of_one_session_take_turns(agent):
    outputs = await asyncio.gather(*(agent.ok(f"echo {n}; N=$((N + 1))") for n in range(8)))
    assert outputs == [f"{n}\n" for n in range(8)]
    assert await agent.ok("echo $N") == "8\n"


async def test_the_caps_cover_the_whole_session(start_agent):
    agent = await start_agent(limits={"workspace": {"process_limit": 12}})
    await agent.ok("A=1; for n in 1 2 3 4 5 6; do sleep 600 & done")
    error = await agent.call("shell", command="for n in 1 2 3 4 5 6; do sleep 600 & done; wait")
    assert error.code == "limit_exceeded"
    assert "process_limit" in error.message
    assert await agent.ok("echo A=$A") == "A=\n"


def sleepers(seconds):
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/cmdline") as file:
                found += [pid] * (file.read() == f"sleep\0{seconds}\0")
        except (OSError, UnicodeError):
            pass
    return found


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


async def test_sessions_are_bounded_and_leave_nothing_behind(start_agent):
    agent = await start_agent(max_shell_sessions=2)
    seconds = 700_000 + os.getpid()
    for name in "abc":
        await agent.ok(f"A=1; sleep {seconds} &", session=name)
    await until(lambda: len(sleepers(seconds)) == 2)
    again = await agent.call("shell", command="echo A=$A", session="a")
    assert again.output["stdout"] == "A=\n"
    assert "max_shell_sessions" in again.metadata["session_restarted"]
    await agent.runtime.close()
    assert sleepers(seconds) == []


async def test_one_user_cannot_push_out_another(start_agent):
    agent = await start_agent(max_shell_sessions=2)
    await agent.ok("A=1", user="ann")
    for name in "abc":
        await agent.ok("true", user="bob", session=name)
    assert await agent.ok("echo $A", user="ann") == "1\n"
    await agent.ok("true", user="cy")


async def test_an_idle_session_ends(start_agent):
    agent = await start_agent(shell_idle_seconds=0.3)
    seconds = 800_000 + os.getpid()
    await agent.ok(f"sleep {seconds} & until [ $(cat /proc/$!/comm) = sleep ]; do :; done")
    await until(lambda: not sleepers(seconds))
    assert "shell_idle_seconds" in (await agent.call("shell", command="true")).metadata["session_restarted"]


async def test_a_secret_that_appears_later_is_closed_to_an_open_session(start_agent, workspace, namespaces):
    agent = await start_agent(namespaces=namespaces)
    await agent.ok("mkdir sub; cd sub; A=1; export PATH=$PATH:/extra")
    for text in ("TOKEN=first", "TOKEN=replaced"):
        (workspace / "draft").write_text(text)
        (workspace / "draft").rename(workspace / "sub" / ".env")
        result = await agent.call(
            "shell", command='echo "${PWD##*/} $A ${PATH##*:}"; mktemp >/dev/null && cat .env'
        )
        assert result.output["stdout"] == "sub 1 /extra\n"
        assert "Permission denied" in result.output["stderr"]
        assert ".env" in result.metadata["session_restarted"]


async def test_what_a_session_makes_itself_stays_its_own(agent, workspace):
    await agent.ok("echo kept > /tmp/note; echo key > dev.key; echo all: > Makefile; git init -q")
    assert await agent.ok("cat /tmp/note dev.key; echo clean: >> Makefile") == "kept\nkey\n"
    await agent.call("edit_file", path="Makefile", old="clean", new="tidy")
    await agent.ok("echo test: >> Makefile", session="other")
    assert (workspace / "Makefile").read_text() == "all:\ntidy:\ntest:\n"


async def test_each_command_is_a_change_of_its_own(agent, workspace):
    (workspace / "a").write_text("before")
    first = await agent.call("shell", command="echo one > a; false")
    second = await agent.call("shell", command="echo two > b")
    assert "change_id" not in (await agent.call("shell", command="cat a b")).metadata
    assert [change["kind"] for each in (first, second) for change in each.metadata["changes"]] == [
        "changed",
        "added",
    ]
    assert "+one" in str((await agent.call("changes", id=first.metadata["change_id"])).output)
    await agent.call("undo", id=first.metadata["change_id"])
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {"a": "before", "b": "two\n"}


async def test_a_background_process_s_change_can_be_undone(agent, workspace):
    await agent.ok("(until [ -e go ]; do sleep 0.02; done; echo late > late) &")
    (workspace / "go").touch()
    await until(lambda: (workspace / "late").exists() and (workspace / "late").read_text())
    assert "late" in str((await agent.call("changes")).output)
    assert (await agent.call("undo", user="bob")).code == "not_found"
    await agent.call("undo")
    assert os.listdir(workspace) == ["go"]


async def test_a_command_is_not_blamed_for_a_bash_that_died_before_it(agent, workspace):
    await agent.ok("mkdir own; cd own")
    await agent.ok("true", session="other")  # The first session is paused, so it reports the death late.
    (bash,) = (
        each
        for each in psutil.process_iter(["name", "cwd"])
        if each.info == {"name": "bash", "cwd": str(workspace / "own")}
    )
    keeper = bash.parent()
    with anyio.fail_after(30):
        while keeper.status() != psutil.STATUS_STOPPED:
            await asyncio.sleep(0.01)
    bash.kill()
    assert await agent.ok(f"echo once >> {workspace}/log; cat {workspace}/log") == "once\n"
