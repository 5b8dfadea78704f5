"""The console's files, and the routes that it reads."""

import asyncio
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import pytest
from wasmtime import wat2wasm

from skillyard import OutputPath, SkillChain, skill
from skillyard.sandbox.linux import landlock

PATHS = '''
from dataclasses import dataclass
from skillyard import InputPath, OutputPath

@dataclass
class Job:
    sources: list[InputPath]

def copy(job: Job, target: OutputPath) -> None:
    """Copy a file."""
    target.write_text(job.sources[0].read_text())
'''
PROBE = """
import json, os, sys

def can(path, mode):
    try:
        open(os.path.join(path, "probe") if os.path.isdir(path) else path, mode).close()
    except OSError:
        return False
    return True

print(json.dumps({path: [can(path, "r"), can(path, "a")] for path in sys.argv[1:]}))
"""


async def access_of(client, name):
    access = (await client.get(f"/v1/details/{name}")).json()["access"]
    access["names"], access["texts"] = {}, {}
    for rule in access["rules"]:
        access["names"].setdefault(rule["subject"], []).extend(rule["names"])
        access["texts"][rule["subject"]] = rule["text"]
    return access


async def test_the_consoles_files_need_no_token_and_every_fact_does(serve, add):
    client = await serve(add)
    del client.headers["Authorization"]
    page = await client.get("/console", follow_redirects=True)
    assert (page.url.path, page.headers["Content-Type"]) == ("/console/", "text/html; charset=utf-8")
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'; script-src 'self';" in policy
    assert "unsafe" not in policy
    assert (await client.get("/console/main.js")).headers["Content-Type"].startswith("text/javascript")
    assert (await client.get("/console/%2e%2e/app.py")).status_code == 404
    assert (await client.get("/console/", headers={"Host": "unknown.test"})).status_code == 403
    for path in ("/v1/overview", "/v1/details/add", "/v1/calls"):
        assert (await client.get(path)).status_code == 401


async def test_each_user_sees_only_their_own_skills_and_calls_as_the_document_describes(serve, add):
    guarded = skill(permissions=["sums"], category="math")(add)
    client = await serve(guarded, user_tokens={"ada": "a", "bob": "b"}, user_permissions={"ada": ["sums"]})
    for token in "aab":
        await client.post(
            "/v1/skills/add", json={"a": 1, "b": 2}, headers={"Authorization": f"Bearer {token}"}
        )
    document = (await client.get("/openapi.json")).json()
    assert (
        "text/event-stream" in document["paths"]["/v1/streams/{name}"]["post"]["responses"]["200"]["content"]
    )

    async def get(path, token):
        answer = await client.get(path.format(name="add"), headers={"Authorization": f"Bearer {token}"})
        described = document["paths"][path]["get"]["responses"]["200" if answer.is_success else "default"]
        schema = described["content"]["application/json"]["schema"]
        jsonschema_rs.validate({"components": document["components"], **schema}, answer.json())
        return answer.json()

    assert [(await get("/v1/overview", token))["categories"] for token in "ab"] == [{"math": 1}, {}]
    assert (await get("/v1/details/{name}", "a"))["access"]["confined"] is False
    assert (await get("/v1/details/{name}", "b"))["error"]["code"] == "permission_denied"
    assert [call["call_id"] for call in (await get("/v1/calls", "a"))["calls"]] == [2, 1]
    [refused] = (await get("/v1/calls", "b"))["calls"]
    assert "needs 'sums'" in refused["error_message"]
    assert await get("/v1/calls", client.token) == {"calls": []}


async def test_a_script_can_touch_just_what_its_access_says(serve, skills_folder, workspace, tmp_path):
    (pack := skills_folder / "probe").mkdir()
    (pack / "SKILL.md").write_text("---\nname: probe\ndescription: Probe.\n---\nRun scripts/look.py.")
    (pack / "scripts").mkdir()
    (pack / "scripts" / "look.py").write_text(PROBE)
    shelf = tmp_path / "shelf"
    for folder in (shelf, pack, workspace, workspace / ".git/hooks", workspace / ".ssh"):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "probe").touch()
    (workspace / "merger/.aws").mkdir(parents=True)
    client = await serve(skill_paths=[skills_folder], read_paths=[shelf])
    names = (await access_of(client, "probe.look"))["names"]
    assert names["Reads"] == [str(pack), str(shelf)]
    promised = {"Reads": [True, False], "Changes": [True, True], "Cannot read": [False, False]}
    promised["Cannot change"] = [True, False]
    expected = {path: may for subject, may in promised.items() for path in names[subject]}
    assert len(expected) == 5
    expected[str(Path(__file__).with_name("conftest.py"))] = [False, False]
    assert (await client.post("/v1/skills/probe.look", json={"args": list(expected)})).json()[
        "output"
    ] == expected
    assert (await access_of(client, "probe"))["confined"] is None


async def test_access_names_the_repository_above_the_workspace(serve, skills_folder, workspace):
    (scripts := skills_folder / "probe/scripts").mkdir(parents=True)
    (scripts.parent / "SKILL.md").write_text(
        "---\nname: probe\ndescription: Probe.\n---\nRun scripts/look.py."
    )
    (scripts / "look.py").write_text(PROBE)
    assert await (await asyncio.create_subprocess_exec("git", "init", "-q", workspace.parent)).wait() == 0
    names = (await access_of(await serve(skill_paths=[skills_folder]), "probe.look"))["names"]
    assert names["Changes"] == [str(workspace), str(workspace.parent / ".git")]


async def test_nested_paths_are_found_and_show_prints_the_same_rules(serve, write_pack, workspace):
    folder = write_pack("files", PATHS)
    access = await access_of(await serve(skill_paths=[folder]), "files.copy")
    assert access["texts"]["Reads"] == "What a call names in job, if it lies in:"
    assert (access["names"]["Writes"], access["texts"]["Network"]) == ([str(workspace)], "None.")
    words = [sys.executable, "-m", "skillyard", "show", "files.copy", "--skills", folder]
    shown = subprocess.run(words, cwd=workspace, capture_output=True, text=True).stdout
    for rule in access["rules"]:
        assert f"{rule['subject'].lower()}\t{rule['text']} {', '.join(rule['names'])}".strip() in shown


@pytest.mark.parametrize("granted", [[], ["net"]])
async def test_a_missing_grant_is_shown_in_the_words_of_the_call(serve, write_pack, granted):
    folder = write_pack("net", "def ping() -> None:\n    'Ping.'", "execution: {requires_network: true}")
    client = await serve(skill_paths=[folder], allow_network=granted)
    details = (await client.get("/v1/details/net.ping")).json()
    error = (await client.post("/v1/skills/net.ping")).json()["error"]
    assert details["access"]["refusal"] == (None if granted else error["message"])
    assert (["--allow-network", "net"] in details["cli_options"]) == bool(granted) == (error is None)


@pytest.mark.parametrize("unconfined", [False, True])
async def test_without_landlock_no_confinement_is_promised(serve, skills_folder, monkeypatch, unconfined):
    (skills_folder / "scripts").mkdir()
    (skills_folder / "SKILL.md").write_text("---\nname: skills\ndescription: Greet.\n---\nRun scripts/hi.py.")
    (skills_folder / "scripts" / "hi.py").write_text("print('hi')")
    monkeypatch.setattr(landlock, "abi_version", lambda: 0)
    access = await access_of(await serve(skill_paths=[skills_folder], unconfined=unconfined), "skills.hi")
    if unconfined:
        assert (access["confined"], access["refusal"]) == (False, None)
        assert access["names"].keys().isdisjoint(["Cannot read", "Network"])
        assert "memory_limit_mb" not in access["limits"]
    else:
        assert "no Landlock" in access["refusal"]


async def test_a_composition_names_its_steps_and_a_wasm_skill_has_no_processes(serve, skills_folder, add):
    (skills_folder / "pack.yaml").write_text("name: guest\nwasm: guest.wasm")
    (skills_folder / "guest.wasm").write_bytes(wat2wasm('(module (func (export "_start")))'))
    client = await serve(add, skill_paths=[skills_folder])
    registry = client.runtime.registry
    registry.register(SkillChain(["add"]).as_skill(registry, name="sums", description="Add."))
    composed, guest = await access_of(client, "sums"), await access_of(client, "guest")
    assert (composed["confined"], composed["names"]) == (None, {"Runs": ["add"]})
    assert guest["names"].keys() == {"Runs", "Reads", "Network", "Environment"}
    assert guest["limits"].keys() & {"memory_limit_mb", "process_limit"} == {"memory_limit_mb"}


async def test_without_landlock_a_builtin_runs_unconfined_but_not_its_callers_code(serve, monkeypatch):
    monkeypatch.setattr(landlock, "abi_version", lambda: 0)
    names = ["math_calculate", "code_execute"]
    client = await serve(enable_builtin=True, builtin_skills=names, anonymous_permissions=["*"])
    own, callers = [await access_of(client, name) for name in names]
    assert (own["confined"], own["refusal"]) == (False, None)
    assert "no Landlock" in callers["refusal"]


async def test_a_picture_is_given_only_to_the_user_whose_call_wrote_it_and_only_as_written(serve, workspace):
    def paint(target: OutputPath) -> None:
        """Write a file."""
        target.write_text("dots")

    async def fetched(name):
        answer = await client.get("/v1/picture", params={"path": str(workspace / name)})
        return answer.json().get("data", answer.status_code)

    client = await serve(paint)
    for name in ("own.png", "own.txt"):
        assert (await client.post("/v1/skills/paint", json={"target": name})).is_success
    (await client.runtime.executor.execute("paint", {"target": "other.png"}, "someone else")).unwrap()
    assert [await fetched(name) for name in ("own.png", "own.txt", "other.png")] == ["ZG90cw==", 404, 404]
    (workspace / "other.png").replace(workspace / "own.png")
    assert await fetched("own.png") == 404
