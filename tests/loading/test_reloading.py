import asyncio
import gc
import shutil
from unittest.mock import Mock

import pytest
from wasmtime import wat2wasm

from skillyard.loaders import watching
from skillyard.loaders.dependencies import environments_in
from skillyard.loaders.dependencies.environments import Environments

STRICT = "execution: {sandbox_level: strict}"
PRINTS_SEVEN = r"""(module
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "\10\00\00\00\1b\00\00\00")
  (data (i32.const 16) "{\"success\":true,\"result\":7}")
  (func (export "_start") (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))"""


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


async def test_a_reload_picks_up_added_changed_and_removed_packs(write_skill, write_pack, load, call):
    write_skill("same")
    gone = write_skill("gone")
    write_pack("sums", "def value(): return 1")
    runtime = await load()
    assert await call(runtime, "sums.value") == 1
    shutil.rmtree(gone)
    write_skill("new")
    write_pack("sums", "def value(): return 2")
    assert await runtime.reload() == (["new"], ["sums"], ["gone"], [])
    assert await call(runtime, "sums.value") == 2
    assert (await call(runtime, "gone")).code == "not_found"
    assert await runtime.reload() == ([], [], [], [])


async def test_a_running_pack_keeps_its_name_until_it_states_another(write_skill, load):
    write_skill("z", "name: pdf\ndescription: First.")
    runtime = await load()
    write_skill("pdf")
    assert (await runtime.reload()).added == ["pdf-2"]
    write_skill("z", "name: paper\ndescription: First.")
    await runtime.reload()
    assert set(runtime.registry.packs) == {"paper", "pdf-2"}


async def test_a_moved_pack_keeps_its_name(write_skill, load):
    folder = write_skill("pdf")
    runtime = await load()
    moved = folder.rename(folder.with_name("moved"))
    await runtime.reload()
    assert {name: pack.folder for name, pack in runtime.registry.packs.items()} == {"pdf": moved}


async def test_what_the_operator_changed_survives_a_reload(write_skill, load, call):
    files = dict.fromkeys(["a.py", "b.py", "c.py"], "print(1)")
    write_skill("kit", files=files)
    runtime = await load()
    runtime.registry.disable("kit.a")
    runtime.registry.update("kit.b", timeout_seconds=3)
    runtime.registry.remove("kit.c")
    for _ in range(2):
        write_skill("kit", files=files)
        assert (await runtime.reload()).changed == ["kit"]
    assert [(await call(runtime, name)).code for name in ("kit.a", "kit.c")] == ["disabled", "not_found"]
    assert runtime.registry.lookup("kit.b").definition.timeout_seconds == 3


@pytest.mark.parametrize("kernel_tells", [True, False])
async def test_watching_sees_new_folders_and_edits(write_skill, load, call, monkeypatch, kernel_tells):
    if not kernel_tells:
        monkeypatch.setattr(watching, "awatch", Mock(side_effect=OSError("OS file watch limit reached")))
    runtime = await load()
    await runtime.watch()
    folder = write_skill("deep/kit", files={"scripts/a.py": "print(1)"})
    await until(lambda: runtime.registry.get("kit.a"))
    before = runtime.registry.revision
    (folder / "scripts/a.py").write_text("print(2)")
    await until(lambda: runtime.registry.revision > before)
    assert await call(runtime, "kit.a") == 2


@pytest.mark.parametrize(
    ("file", "text"),
    [("tools.py", "def ("), ("helper.py", "raise KeyError"), ("pack.yaml", "name: ["), ("pack.yaml", "")],
)
async def test_a_broken_edit_leaves_the_last_good_functions_running(
    write_pack, load, call, caplog, file, text
):
    source = (
        "import helper, pathlib\ndef value(): return pathlib.Path(__file__).with_name('data.txt').read_text()"
    )
    files = {"helper.py": "", "data.txt": "old"}
    folder = write_pack("sums", source, STRICT, files)
    runtime = await load()
    await runtime.watch()
    (folder / file).write_text(text)
    await until(lambda: runtime.registry.broken_packs)
    assert await call(runtime, "sums.value") == "old"
    assert f"{folder}/" in runtime.registry.broken_packs["sums"]
    assert "last good version still runs" in caplog.text
    write_pack("sums", "def value(): return 'new'", STRICT, files)
    await until(lambda: not runtime.registry.broken_packs)
    assert await call(runtime, "sums.value") == "new"


@pytest.mark.parametrize("file", ["SKILL.md", "a.py", "b.sh", "c.js"])
async def test_a_broken_edit_leaves_the_last_good_instructions_and_scripts(write_skill, load, call, file):
    folder = write_skill(
        "kit",
        files={
            "a.py": "print(1)",
            "b.sh": 'cat "$(dirname "$0")/n.txt"',
            "n.txt": "2",
            "c.js": "console.log(3)",
        },
    )
    runtime = await load()
    await runtime.watch()
    (folder / file).write_text("def (")
    await until(lambda: runtime.registry.broken_packs)
    assert [await call(runtime, f"kit.{name}") for name in "abc"] == [1, 2, 3]
    assert (await call(runtime, "kit"))["instructions"] == "Follow these steps."


@pytest.mark.parametrize("edit", [b"half a file", wat2wasm("(module)")], ids=["cut short", "no export"])
async def test_a_broken_edit_leaves_the_last_good_wasm_module_running(skills_folder, load, call, edit):
    (folder := skills_folder / "guest").mkdir()
    (folder / "pack.yaml").write_text("name: guest\nwasm: skill.wasm")
    (folder / "skill.wasm").write_bytes(wat2wasm(PRINTS_SEVEN))
    runtime = await load()
    await runtime.watch()
    (folder / "skill.wasm").write_bytes(edit)
    await until(lambda: runtime.registry.broken_packs)
    assert "skill.wasm" in runtime.registry.broken_packs["guest"]
    assert await call(runtime, "guest") == 7
    (folder / "skill.wasm").write_bytes(wat2wasm(PRINTS_SEVEN.replace(":7}", ":8}")))
    await until(lambda: not runtime.registry.broken_packs)
    assert await call(runtime, "guest") == 8


async def test_a_call_in_flight_ends_on_the_code_that_it_began_with(write_skill, load, call, workspace):
    waits = """
        import os, time
        open("started", "w").close()
        while not os.path.exists("go"):
            time.sleep(0.01)
        import helper
        print(helper.VALUE)
    """
    write_skill("kit", files={"a.py": waits, "helper.py": "VALUE = 1"})
    runtime = await load()
    await runtime.watch()
    running = asyncio.create_task(call(runtime, "kit.a"))
    await until((workspace / "started").exists)
    write_skill("kit", files={"helper.py": "VALUE = 2"})
    await runtime.reload()
    gc.collect()
    (workspace / "go").touch()
    assert [await running, await call(runtime, "kit.a")] == [1, 2]


async def test_copies_of_code_do_not_pile_up_or_outlive_their_runtime(write_skill, load, tmp_path):
    (left_by_a_crash := tmp_path / "state/snapshots/dead").mkdir(parents=True)
    write_skill("kit", files={"a.py": "print(0)"})
    runtime, neighbour = await load(state_dir=tmp_path / "state"), await load(state_dir=tmp_path / "state")
    assert not list(tmp_path.glob("state/snapshots/**/a.py"))
    await runtime.watch()
    await neighbour.watch()
    await neighbour.close()
    for number in range(3):
        write_skill("kit", files={"a.py": f"print({number})"})
        await runtime.reload()
    gc.collect()
    assert [copy.read_text() for copy in tmp_path.glob("state/snapshots/**/a.py")] == ["print(2)"]
    await runtime.close()
    assert not list(left_by_a_crash.parent.iterdir())


async def test_a_secret_in_a_watched_pack_stays_unreadable(write_skill, load, call):
    reads = "import pathlib\nprint(pathlib.Path(__file__).with_name('.env').read_text())"
    write_skill("kit", files={"a.py": reads, ".env": "hunter2"})
    runtime = await load()
    await runtime.watch()
    result = await runtime.executor.execute("kit.a", {})
    assert "hunter2" not in str(result)
    assert result.is_ok() or ".env" in result.unwrap_err().message


async def test_a_watched_script_runs_when_the_state_folder_is_in_the_workspace(
    write_skill, load, call, workspace
):
    write_skill("kit", files={"a.py": "print(1)"})
    runtime = await load(state_dir=workspace / "state")
    await runtime.watch()
    assert await call(runtime, "kit.a") == 1


async def test_libraries_that_arrive_mend_a_pack(write_pack, load, call, tmp_path):
    folder = write_pack("sums", "import late_library\ndef value(): return late_library.VALUE")
    runtime = await load(state_dir=tmp_path / "state")
    await runtime.watch()
    assert "late_library" in runtime.registry.broken_packs["sums"]
    home = tmp_path / environments_in(tmp_path / "state")
    (home / "set").mkdir(parents=True)
    (home / "set/late_library.py").write_text("VALUE = 7")
    Environments(tmp_path / "state").assign(folder, home / "set")
    await until(lambda: "sums" in runtime.registry.packs)
    assert await call(runtime, "sums.value") == 7


async def test_watching_sees_a_usual_folder_that_is_made_later(start, call, workspace):
    skills = workspace / ".agents/skills"
    runtime = await start(skill_paths=[skills])
    await runtime.watch()
    (skills / "kit").mkdir(parents=True)
    (skills / "kit/a.py").write_text("print(1)")
    (skills / "kit/SKILL.md").write_text("---\nname: kit\ndescription: Counts.\n---\n")
    await until(lambda: runtime.registry.get("kit.a"))
    assert await call(runtime, "kit.a") == 1


async def test_watched_skills_recover_when_skillyards_folder_is_cleared(
    write_skill, write_pack, load, call, tmp_path
):
    write_skill("kit", files={"a.py": "print(1)"})
    write_pack("sums", "def value(): return 2", STRICT)
    runtime = await load(state_dir=tmp_path / "state")
    await runtime.watch()
    assert [await call(runtime, "kit.a"), await call(runtime, "sums.value")] == [1, 2]
    before = runtime.registry.revision
    shutil.rmtree(tmp_path / "state")
    await until(lambda: runtime.registry.revision > before)
    assert [await call(runtime, "kit.a"), await call(runtime, "sums.value")] == [1, 2]


async def test_copies_of_code_are_not_loaded_as_packs(write_skill, load, skills_folder):
    write_skill("kit", files={"a.py": "print(1)"})
    runtime = await load(state_dir=skills_folder / ".state")
    await runtime.watch()
    assert (await runtime.reload()).added == []
    assert list(runtime.registry.packs) == ["kit"]
