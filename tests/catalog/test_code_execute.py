import asyncio
import base64
import gzip
import io
import json
import socket
import textwrap
import tracemalloc
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import InputPath, skill
from skillyard.catalog.code_execute.values import plain
from skillyard.cli import main
from skillyard.core import nesting
from skillyard.providers import Toolbox
from skillyard.sandbox import workers as worker
from skillyard.sandbox.linux import landlock

ON = {"enable_builtin": True, "builtin_skills": ["code_execute"], "anonymous_permissions": ["code_execute"]}
MB = 1 << 20


async def export(megabytes: float) -> str:
    """Give some text."""
    return "x" * int(megabytes * MB)


async def measure(text: str) -> int:
    """Count characters."""
    await asyncio.sleep(0.01)
    return len(text)


def read(path: InputPath) -> str:
    """Read a file."""
    return path.read_text()


@pytest.fixture
def sandbox(start):
    """Starts a runtime, and gives a function that runs code in it, to its output or its error."""

    async def sandbox(*skills, **settings):
        runtime = await start(export, measure, read, *skills, **ON | settings)

        async def run(code, user=None, typed=False, **params):
            params["code"] = textwrap.dedent(code).lstrip("\n")
            outcome = await runtime.executor.execute("code_execute", params, user, paths_anywhere=typed)
            return outcome.unwrap().output if outcome.is_ok() else outcome.unwrap_err()

        return run

    return sandbox


@pytest.fixture
async def run(sandbox):
    return await sandbox()


async def test_it_hears_python_c_code_and_child_processes(run):
    output = await run("""
        import ctypes, os, subprocess, sys
        print("python é")
        print("warning", file=sys.stderr)
        subprocess.run("echo child; echo complaint > /dev/stderr", shell=True)
        subprocess.Popen(["sleep", "100"])
        ctypes.CDLL(None).printf(b"C")
        6 * 7
    """)
    assert output == {
        "stdout": "python é\nchild\nC",
        "stderr": "warning\ncomplaint\n",
        "value": 42,
        "files": [],
    }


async def test_long_output_keeps_both_ends_and_says_how_much_is_left_out(run):
    text = (await run("print('first', 'x' * 3_000_000, 'last')"))["stdout"]
    start, note, end, _ = text.split("\n")
    assert (start[:6], end[-5:]) == ("first ", " last")
    assert note == f"[{3_000_011 - len(start) - len(end)} bytes left out]"


async def test_the_value_is_json_where_it_can_be_and_a_repr_elsewhere(run):
    for code, value in {
        "x = 1": None,
        "": None,
        "2**100": 2**100,
        "10**5000": "1" + "0" * 5000,
        "{'a': (1, 2.5), 3: {4}, 'b': b'x', 'c': 1e999}": {
            "a": [1, 2.5],
            "3": "{4}",
            "b": "b'x'",
            "c": "inf",
        },
        "{1: 'a', '1': 'b'}": "{1: 'a', '1': 'b'}",
        "a = []; a += [a, a]; a": "[[...], [...]]",
        "'\\udc80'": "\\udc80",
        "import datetime; datetime.date(2024, 2, 29)": "2024-02-29",
        "import numpy; [numpy.eye(2), numpy.arange(4).sum()]": [[[1, 0], [0, 1]], 6],
        "import dataclasses\n@dataclasses.dataclass\nclass P: x: int\nP(1)": {"x": 1},
        "import pickle\nclass P: x = 1\npickle.loads(pickle.dumps(P())).x": 1,
        "\ufeffif __name__ == '__main__':\r\n    x = 'main'\r\nx": "main",
        "import asyncio\nawait asyncio.sleep(0, 'awaited')": "awaited",
        "import asyncio\nasyncio.run(asyncio.sleep(0, 'ran'))": "ran",
        "import os\nif os.fork(): os.wait()\n'once'": "once",
        "async def main(): return 'not awaited'\nmain()": "not awaited",
        "raise SystemExit(0)": None,
    }.items():
        assert (await run(code))["value"] == value, code


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats(allow_nan=False, allow_infinity=False)
        | st.text(),
        lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    )
)
def test_a_json_value_comes_back_unchanged(value):
    assert json.dumps(plain(value)) == json.dumps(value)


async def test_a_failure_names_its_line_and_keeps_what_was_printed(run):
    error = await run("""
        import json, sys
        def load(text):
            return json.loads(text)
        print("so far", "x" * 50_000, "so good")
        print("careful", file=sys.stderr)
        load("{")
    """)
    assert error.code == "failed"
    assert error.message.startswith("The code failed at line 3: JSONDecodeError: Expecting")
    for part in ('line 6, in <module>\n    load("{")', "stdout:\nso far", "so good\nstderr:\ncareful"):
        assert part in error.message
    assert ".py" not in error.message


async def test_common_mistakes_are_failures_that_say_what_to_mend(run):
    for code, said in {
        "x = 1\nprint(x": "line 2: SyntaxError: '(' was never closed",
        "x = 1\nreturn x": "line 2: SyntaxError: 'return' outside function",
        "import no_such_library": "cannot install packages",
        "import report": "No module named 'report'",
        "input()": "line 1: EOFError",
        "import sys\nsys.exit(3)": "line 2: SystemExit: 3",
        "def f(): f()\nf()": "RecursionError",
        "await call_skill('export', megabytes=0)": "use call_skill_async",
        "call_skill('exprot')": "line 1: not_found: There is no skill 'exprot'. Did you mean 'export'?",
        "call_skill('export', [1])": "TypeError: Call a skill as",
        "call_skill('measure', text=object())": "has no JSON form",
        "import ctypes\nctypes.string_at(0)": '"<code>", line 2',
    }.items():
        error = await run(code)
        assert (error.code, said in error.message) == ("failed", True), error.message


async def test_language_takes_the_spellings_of_python_and_no_other(run):
    for language in ("Python", "python3", "py", "Python 3.11", "py3", " CPython "):
        assert (await run("1", language=language))["value"] == 1
    for language in ("javascript", "python2", "bash"):
        error = await run("1", language=language)
        assert (error.code, f"only Python 3, not {language!r}" in error.message) == ("invalid_params", True)


@pytest.mark.parametrize(
    ("code", "limit", "error_code"),
    [
        ("while True: pass", {"timeout": 0.5}, "timeout"),
        ("b'x' * 2**40", {"memory_limit_mb": 100}, "limit_exceeded"),
        ("while True: print('x' * 10_000)", {"output_limit_mb": 2}, "limit_exceeded"),
        ("open('big', 'wb').write(bytes(20 << 20))", {"scratch_limit_mb": 5}, "limit_exceeded"),
    ],
)
async def test_limits_keep_their_own_codes(sandbox, code, limit, error_code):
    error = await (await sandbox(limits={"code_execute": limit}))(code)
    assert error.code == error_code
    assert f"--limit {next(iter(limit))}=" in error.message


async def test_it_has_no_network_no_ungranted_file_and_no_memory_of_earlier_calls(run, workspace):
    (workspace / "private.txt").write_text("mine")
    with socket.create_server(("127.0.0.1", 0)) as server:
        connecting = f"import socket; socket.create_connection({server.getsockname()})"
        for code in (connecting, f"open({str(workspace / 'private.txt')!r}).read()"):
            error = await run(code)
            assert (error.code, "at line 1" in error.message) == ("permission_denied", True)
    await run("import json; json.note = 1; open('note', 'w')")
    assert (await run("import json, os; hasattr(json, 'note'), os.listdir()"))["value"] == [False, []]


async def test_files_come_back_whole_even_if_left_open_and_a_large_one_says_how_to_get_it(run):
    output = await run("""
        import gzip, os, zipfile
        class Holder: file = gzip.open("held.gz", "wt")
        Holder.file.write("held")
        os.mkdir("sub")
        note = open("sub/note.txt", "w")
        note.write("é")
        raw = open("all.zip", "wb")
        archive = zipfile.ZipFile(raw, "w")
        archive.writestr("inner", "packed")
        open("big", "wb").write(bytes(5 << 20))
        os.symlink("sub/note.txt", "link")
    """)
    archive, big, held, note = output["files"]
    assert gzip.decompress(base64.b64decode(held["base64"])) == b"held"
    assert note == {"name": "sub/note.txt", "size": 2, "text": "é"}
    assert zipfile.ZipFile(io.BytesIO(base64.b64decode(archive["base64"]))).read("inner") == b"packed"
    assert (big["size"], "output_folder" in big["omitted"]) == (5 * MB, True)


async def test_granted_files_are_read_and_the_output_folder_appears_only_on_success(run, workspace):
    (workspace / "data").mkdir()
    (workspace / "data/in.txt").write_text("abc")
    paths = {"input_paths": ["data/in.txt"], "output_folder": "out"}
    code = "open('up.txt', 'w').write(open('in.txt').read().upper() + input_paths[0].read_text())"
    assert (await run(f"{code}; open('in.txt', 'w')", **paths)).code == "permission_denied"
    assert [path.name for path in workspace.iterdir()] == ["data"]
    assert (await run(code, **paths))["files"] == [{"name": "up.txt", "size": 6}]
    assert {path.name: path.read_text() for path in (workspace / "out").iterdir()} == {"up.txt": "ABCabc"}


async def test_50_mb_pass_between_two_skills_under_the_default_limits_also_twice_at_once(run):
    output = await run("""
        import asyncio
        text = call_skill("export", megabytes=50)
        await asyncio.gather(*(call_skill_async("measure", {"text": text}) for _ in range(2)))
    """)
    assert output["value"] == [50 * MB] * 2


async def test_middleware_and_the_cache_see_nested_outputs_as_plain_values(start):
    @skill(cacheable=True)
    async def pair() -> dict:
        """Give a pair."""
        return {"pair": (1, 2)}

    async def shout(call, next):
        output = await next(call)
        return output.upper() if call.definition.name == "export" else output

    runtime = await start(pair, export, **ON)
    params = {"code": "call_skill('pair'), call_skill('export', megabytes=2**-20)"}
    for letter in "xX":
        result = (await runtime.executor.execute("code_execute", params)).unwrap()
        assert result.output["value"] == [{"pair": [1, 2]}, letter]
        runtime.executor.use(shout)
    assert (await runtime.executor.execute("pair")).unwrap().output == {"pair": [1, 2]}


async def test_calls_run_at_once_from_tasks_and_from_threads(sandbox):
    barrier = asyncio.Barrier(4)

    async def meet(n: int) -> int:
        """Wait for three others."""
        await barrier.wait()
        return n

    output = await (await sandbox(meet))("""
        import asyncio, concurrent.futures
        pool = concurrent.futures.ThreadPoolExecutor(4)
        threaded = list(pool.map(lambda n: call_skill("meet", n=n), range(4)))
        threaded + await asyncio.gather(*(call_skill_async("meet", n=n) for n in range(4, 1200)))
    """)
    assert output["value"] == list(range(1200))


async def test_a_concurrency_limit_of_one_does_not_deadlock(sandbox):
    output = await (await sandbox(max_concurrent_executions=1, max_workers=1))("""
        import asyncio
        inner = "call_skill('measure', text='abc')"
        answers = await asyncio.gather(*(call_skill_async("code_execute", code=inner) for _ in range(2)))
        [answer["value"] for answer in answers]
    """)
    assert output["value"] == [3, 3]


async def test_the_depth_and_number_of_nested_calls_are_bounded(run, monkeypatch):
    monkeypatch.setattr(nesting, "MAX_NESTED_CALLS", 50)
    again = "s = %r; call_skill('code_execute', code=s %% s)"
    for code in (again % again, "while True: call_skill('export', megabytes=0)"):
        error = await run(code)
        assert (error.code, "50 nested calls, 8 deep" in error.message) == ("limit_exceeded", True)


async def test_the_code_calls_only_what_its_caller_may(sandbox):
    @skill(permissions=["payroll"])
    def salary() -> int:
        """Give a salary."""
        return 100

    run = await sandbox(salary, user_permissions={"ada": ["payroll"]})
    assert (await run("call_skill('salary')", user="ada"))["value"] == 100
    assert (await run("call_skill('salary')", user="bob")).code == "permission_denied"
    caught = "try: call_skill('salary')\nexcept SkillError as error: print(error.code)"
    assert (await run(caught))["stdout"] == "permission_denied\n"


async def test_nested_calls_reach_the_workspace_but_not_the_paths_typed_for_the_code(run, workspace):
    (workspace / "inside.txt").write_text("in")
    (outside := workspace.parent / "outside.txt").write_text("out")
    code = """
        print(open("outside.txt").read(), call_skill("read", path="inside.txt"))
        call_skill("read", path=input_paths[0])
    """
    error = await run(code, typed=True, input_paths=[str(outside)])
    assert (error.code, error.message.endswith("stdout:\nout in")) == ("permission_denied", True)


def asking_without_reading(requests, megabytes):
    """Code that writes requests as a worker would, and leaves the replies in the pipe."""
    return f"""
        import json, os, time
        channel = call_skill.__self__._context._channel._outgoing
        request = {{"type": "Request", "skill": "slow_export", "arguments": {{"megabytes": {megabytes}}}}}
        lines = [json.dumps(request | {{"id": n}}) + "\\n" for n in range({requests})]
        os.write(channel, "".join(lines).encode())
        time.sleep(100)
    """


async def test_the_host_holds_little_for_code_that_never_reads_its_replies(sandbox, monkeypatch):
    started = []

    async def slow_export(megabytes: int) -> str:
        """Give some text, after a moment."""
        started.append(megabytes)
        await asyncio.sleep(0.01)
        return "x" * megabytes * MB

    monkeypatch.setattr(worker, "MAX_UNREAD_MB", 10)
    run = await sandbox(slow_export, limits={"code_execute": {"timeout": 1.5}})
    tracemalloc.start()
    try:
        assert (await run(asking_without_reading(200, megabytes=4))).code == "timeout"
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(started) == worker.MAX_RUNNING_REQUESTS
    assert peak < 40 * MB
    error = await run(asking_without_reading(worker.MAX_OPEN_REQUESTS + 100, megabytes=1))
    assert (error.code, "1,000 calls at once" in error.message) == ("limit_exceeded", True)


async def test_many_large_results_asked_for_at_once_all_arrive(sandbox):
    output = await (await sandbox(limits={"code_execute": {"memory_limit_mb": 200}}))("""
        import asyncio
        async def size(): return len(await call_skill_async("export", megabytes=2))
        sum(await asyncio.gather(*(size() for _ in range(150))))
    """)
    assert output["value"] == 300 * MB


async def test_an_ordinary_pack_can_also_make_more_calls_at_once_than_may_be_open(
    start, write_pack, skills_folder
):
    source = """
        import asyncio
        from skillyard import Context

        async def fan(context: Context) -> int:
            return len(await asyncio.gather(*(context.call("export", {"megabytes": 0}) for _ in range(2500))))
    """
    write_pack("wide", source)
    runtime = await start(export, skill_paths=[skills_folder])
    assert (await runtime.executor.execute("wide.fan")).unwrap().output == 2500


def test_it_is_off_until_named_and_then_needs_its_permission(capsys, workspace):
    def cli(*words):
        status = main([*words, "--workspace", str(workspace), "--skills", str(workspace)])
        return status, "".join(capsys.readouterr())

    call, on = ("run", "code_execute", "code=6*7"), ("--builtin", "code_execute")
    assert "code_execute" not in cli("list")[1]
    assert "--builtin code_execute" in cli(*call)[1]
    assert {"code_execute", "math_calculate", "current_datetime"} <= set(cli("list", *on)[1].split())
    assert "--permit code_execute" in cli(*call, *on)[1]
    status, printed = cli(*call, *on, "--permit", "code_execute")
    assert (status, json.loads(printed)["value"]) == (0, 42)


async def test_without_landlock_it_is_unavailable_until_the_operator_allows_it(
    sandbox, monkeypatch, tmp_path
):
    monkeypatch.setattr(landlock, "abi_version", lambda: 0)
    error = await (await sandbox(state_dir=tmp_path / "state"))("1")
    assert (error.code, "--unconfined" in error.message) == ("unavailable", True)
    run = await sandbox(unconfined=True)
    output = await run("print(call_skill('measure', text=call_skill('export', megabytes=1)))")
    assert output["stdout"] == f"{MB}\n"


async def test_an_input_that_the_code_renames_comes_out_as_a_file(run, workspace):
    (workspace / "draft.txt").write_text("abc")
    code = "import os; os.rename('draft.txt', 'final.txt')"
    output = await run(code, input_paths=["draft.txt"], output_folder="renamed")
    assert output["files"] == [{"name": "final.txt", "size": 3}]
    (workspace / "draft.txt").unlink()
    assert (workspace / "renamed/final.txt").read_text() == "abc"


@pytest.mark.parametrize(
    "code",
    [
        "PNG",
        "{'mime_type': 'image/png', 'data': PNG}",
        "[1, bytearray(PNG)]",
        "open('a.png', 'wb').write(PNG)",
    ],
)
async def test_an_image_reaches_the_model_as_an_image(start, code):
    png = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
    toolbox = Toolbox(await start(**ON))
    result = await toolbox.call("code_execute", {"code": f"PNG = {png!r}\n{code}"})
    assert [tuple(image) for image in result.images] == [("image/png", png)]
    assert base64.b64encode(png).decode() not in result.text
