"""`skillyard new --wasm`, `skillyard build`, and the example that is built with them."""

import asyncio
import select
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from wasm.building import built_once
from wasm.calling import failure, output

from skillyard.cli import main
from skillyard.sandbox.wasm import componentize
from skillyard.toolfs import ToolFS

pytestmark = pytest.mark.timeout(400)
EXAMPLE = Path(__file__).parents[2] / "examples" / "rag-skill"


def skillyard(*words, cwd):
    start = "import sys; from skillyard.cli import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", start, *words], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The example, with the starter pack's functions and the payload's beside its own."""

    def build(folder):
        pack = shutil.copytree(EXAMPLE, folder / "rag-skill", ignore=shutil.ignore_patterns("*.wasm"))
        skillyard("new", "--wasm", "starter", "--skills", ".", cwd=folder)
        shutil.copy(folder / "starter" / "tools.py", pack / "starter.py")
        shutil.copy(Path(__file__).with_name("payload.py"), pack)
        (folder / "config.yaml").write_text("state_dir: state")
        said = skillyard("build", "--source", "payload.py", "--config", "../config.yaml", cwd=pack)
        assert "skill.wasm" in said

    return built_once(tmp_path_factory, "component", build)


@pytest.fixture
async def runtime(start, built):
    return await start(skill_paths=[built / "rag-skill"], state_dir=built / "state")


def call(runtime, name, /, **params):
    return runtime.executor.execute(f"rag-skill.{name}", params)


async def test_the_example_ranks_its_documents(runtime):
    pack = runtime.registry.packs["rag-skill"]
    assert (pack.version, pack.source, pack.mount_path) == ("1.0.0", "wasm", "/toolfs/rag")
    found = await output(call(runtime, pack.default_skill, query="AI agents"))
    first, second = found.pop("results")
    assert found == {"query": "AI agents", "top_k": 5, "count": 2}
    content = (EXAMPLE / "data" / "doc-1.md").read_text().strip()
    assert first["document"] == {"id": "doc-1", "content": content, "metadata": {"file": "doc-1.md"}}
    assert 1 > first["score"] > second["score"] > 0
    for query, top_k, ids in [
        ("vector database", 10, ["doc-2", "doc-6"]),
        ("Databases with TABLES", 1, ["doc-6"]),
        ("the zebra", 5, []),
    ]:
        found = await output(call(runtime, "search", query=query, top_k=top_k))
        assert [result["document"]["id"] for result in found["results"]] == ids


async def test_the_example_answers_at_its_mount(runtime):
    toolfs = ToolFS(runtime)
    assert await toolfs.read("/toolfs/rag/skill/search?text=AI%20agents&top_k=5") == {
        "success": True,
        "result": await output(call(runtime, "search", query="AI agents")),
        "metadata": {"skill_name": "rag-skill", "skill_version": "1.0.0"},
    }
    bare = {"type": "execute_code_skill", "skill_path": "/toolfs/rag", "query": "vector database"}
    (result,) = (await toolfs.execute({"operations": [bare | {"skill_data": {"top_k": 10}}]}))["results"]
    assert (result["success"], result["source"], result["code"]["name"]) == (True, "/toolfs/rag", "rag-skill")
    assert result["code"]["output"] == await output(call(runtime, "search", query=bare["query"], top_k=10))


async def test_the_same_functions_give_the_same_schemas_and_answers_as_a_python_pack(
    runtime, start, built, skills_folder, workspace
):
    folder = shutil.copytree(
        built / "rag-skill", skills_folder / "p", ignore=shutil.ignore_patterns("*.wasm")
    )
    manifest = folder / "pack.yaml"
    manifest.write_text(manifest.read_text().replace("wasm: skill.wasm", "module: payload.py"))
    python = await start(skill_paths=[folder])
    as_wasm = [replace(one, source="wasm", sandbox_level="strict") for one in python.registry.list_skills()]
    assert len(as_wasm) == 7
    assert runtime.registry.list_skills() == as_wasm
    (workspace / "words.txt").write_text("Été b été\r\n", encoding="utf-8-sig")
    parcels = [{"size": "large", "sent": "2027-01-01"}]
    for name, params in [
        ("greet", {"name": "Zoë 🙂", "excited": True}),
        ("count_words", {"file_path": "words.txt"}),
        ("describe_parcels", {"parcels": parcels, "span": [1, 2], "note": "a/b.txt"}),
        ("save", {"target": "out.txt", "text": "saved", "overwrite": True}),
        ("search", {"query": "ranked queries"}),
    ]:
        ours = (await call(runtime, name, **params)).unwrap()
        if name == "save":
            assert (workspace / "out.txt").read_text() == "saved"
            (workspace / "out.txt").unlink()
        theirs = (await call(python, name, **params)).unwrap()
        if name == "save":
            assert ours.metadata.pop("change_id") != theirs.metadata.pop("change_id")
        assert (ours.output, ours.metadata) == (theirs.output, theirs.metadata)


async def test_each_call_has_its_own_random_numbers_and_time_and_no_variables(runtime):
    began = time.time()
    first, second = [await output(call(runtime, "roll")) for _ in range(2)]
    assert first[0] != second[0]
    assert began < first[1] < second[1]
    assert first[2] == {}


async def test_a_python_guest_fails_clearly_and_within_its_limits(runtime):
    assert await failure(call(runtime, "misbehave", how="refuse"), "invalid_params") == "Say please."
    assert "raised KeyError: 'missing'" in await failure(call(runtime, "misbehave", how="raise"), "failed")
    assert "256 MB of memory" in await failure(call(runtime, "misbehave", how="allocate"), "limit_exceeded")
    with socket.create_server(("127.0.0.1", 0)) as server:
        connecting = call(runtime, "misbehave", how="connect", port=server.getsockname()[1])
        assert "PermissionError" in await failure(connecting, "failed")
        assert select.select([server], [], [], 0)[0] == []
    started = asyncio.Event()
    sleeping = runtime.executor.execute(
        "rag-skill.misbehave", {"how": "sleep"}, on_log=lambda _: started.set()
    )
    task = asyncio.create_task(sleeping)
    await started.wait()
    task.cancel()
    await asyncio.wait([task], timeout=30)
    assert task.cancelled()


def test_a_new_pack_runs_once_it_is_built(built, workspace, monkeypatch, capsys):
    monkeypatch.chdir(workspace)
    assert main(["new", "--wasm", "hello", "--skills", "."]) == 0
    said = capsys.readouterr().out
    assert "skillyard build hello" in said
    run = said.strip().splitlines()[-1].split()[1:]
    assert main(run) == 9
    assert "skillyard build" in capsys.readouterr().err
    shutil.copy(built / "rag-skill" / "skill.wasm", "hello")
    assert main([*run, "--config", str(built / "config.yaml")]) == 0
    assert capsys.readouterr().out == "Hello, World.\n"


@pytest.mark.parametrize(
    ("source", "manifest", "words"),
    [
        ("def broken(:", "wasm: skill.wasm", "SyntaxError"),
        ("x = 1", "wasm: skill.wasm", "no public function"),
        ("def f(): ...", "wasm: tools.py", "would replace tools.py"),
        ("def f(): ...", "wasm: ../skill.wasm", "outside the pack"),
        ("import yaml\ndef f(): ...", "wasm: skill.wasm", "'yaml', which a component does not have"),
    ],
    ids=range(5),
)
def test_a_build_that_fails_says_why_and_changes_nothing(tmp_path, capsys, source, manifest, words):
    files = {"tools.py": source, "pack.yaml": f"name: pack\n{manifest}", "skill.wasm": "the last build"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert main(["build", str(tmp_path)]) != 0
    assert words in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_building_without_componentize_py_names_the_extra(monkeypatch, capsys):
    monkeypatch.setattr(componentize, "find_spec", lambda _: None)
    assert main(["build", str(EXAMPLE)]) == 9
    assert "pip install 'skillyard[wasm-build]'" in capsys.readouterr().err
