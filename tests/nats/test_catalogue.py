"""Which remote skills a caller has, as workers and their packs come and go."""

import random

from parity.house import build

from skillyard import FunctionSkill, SkillDefinition
from skillyard.toolfs import ToolFS


def source(answer):
    return f"def which() -> str:\n    'Say which.'\n    return {answer!r}\n"


def saying(answer, name="which", version="0.0.0", description="Say which."):
    async def which():
        return answer

    return FunctionSkill(which, SkillDefinition(name, description, version=version))


async def answer_of(caller, name="which"):
    outcome = await caller.executor.execute(name)
    return outcome.value.output if outcome.is_ok() else outcome.error.code


async def until_it_answers(team, caller, expected, name="which"):
    async def does():
        return await answer_of(caller, name) == expected

    await team.until(does)


async def test_a_worker_joins_and_leaves_a_running_caller(team, caplog):
    caller = await team.caller(nats={"url": team.server.url, "silence_seconds": 2})
    assert "No worker answers" in caplog.text
    assert await answer_of(caller) == "not_found"
    worker = await team.worker(saying("here"))
    await until_it_answers(team, caller, "here")
    await worker.__aexit__()
    assert "No worker serves it" in (await caller.executor.execute("which")).unwrap_err().message
    assert caller.registry.list_skills() == []
    assert await answer_of(caller) == "unavailable"
    await team.worker(saying("back"))
    await until_it_answers(team, caller, "back")


async def test_a_new_caller_has_the_skills_of_every_worker_at_once(team):
    for number in range(4):
        await team.worker(saying(number, f"skill{number}"))
    assert len((await team.caller()).registry) == 4


async def test_a_local_name_wins_whenever_it_comes_and_gives_way_when_it_goes(
    team, write_pack, skills_folder, tmp_path
):
    write_pack("tools", source("remote")).rename(far := tmp_path / "far-tools")
    await team.worker(saying("remote"), saying("remote", "current_datetime"), skill_paths=[far])
    caller = await team.caller(
        skill_paths=[skills_folder], enable_builtin=True, builtin_skills=["current_datetime"]
    )
    assert caller.registry.lookup("current_datetime").definition.source == "injected"
    assert [await answer_of(caller, name) for name in ("which", "tools.which")] == ["remote", "remote"]
    caller.registry.register(saying("local"))
    near = write_pack("tools", source("local"))
    await caller.reload()
    assert [await answer_of(caller, name) for name in ("which", "tools.which")] == ["local", "local"]
    near.rename(tmp_path / "gone")
    await caller.reload()
    await until_it_answers(team, caller, "remote", "tools.which")
    assert await answer_of(caller) == "local"


async def test_the_highest_version_takes_every_call_until_its_workers_leave(team):
    new = await team.worker(saying("new", version="1.10.0"))
    await team.worker(saying("old", version="1.9.0"))
    caller = await team.caller()
    assert {await answer_of(caller) for _ in range(20)} == {"new"}
    await new.__aexit__()
    assert await answer_of(caller) == "old"
    assert caller.registry.lookup("which").definition.version == "1.9.0"


async def test_an_edited_pack_replaces_its_older_copy_on_other_workers(team, write_pack, tmp_path):
    write_pack("tools", source("first")).rename(copy := tmp_path / "copy")
    edited = await team.worker(skill_paths=[write_pack("tools", source("first"))])
    await team.worker(skill_paths=[copy])
    caller = await team.caller()
    before = caller.registry.lookup("tools.which").content_hash
    write_pack("tools", source("second one"))
    await edited.runtime.reload()
    await until_it_answers(team, caller, "second one", "tools.which")
    assert {await answer_of(caller, "tools.which") for _ in range(20)} == {"second one"}
    assert caller.registry.lookup("tools.which").content_hash != before


async def test_what_an_operator_disables_on_either_side_stays_disabled(team):
    worker = await team.worker(saying(1, "near"), saying(2, "far"))
    caller = await team.caller()
    caller.registry.disable("near")
    worker.runtime.registry.update("near", description="Changed.")
    worker.runtime.registry.disable("far")
    assert await answer_of(caller, "far") == "disabled"
    await team.until(lambda: caller.registry.list_skills() == [])
    assert caller.registry.lookup("near").definition.description == "Changed."
    assert await answer_of(caller, "near") == "disabled"


async def test_remote_wasm_packs_and_folders_keep_their_ways(team, tmp_path):
    packs = build(tmp_path / "house").parent / "skills"
    await team.worker(skill_paths=[packs / "mirror", packs / "greeter"])
    caller = await team.caller()
    answer = await ToolFS(caller).read("/toolfs/mirror/anything?text=hi")
    assert answer["result"]["operation"] == "anything"
    assert "greeter" in caller.registry.catalog_prompt()
    assert "worker's workspace" in caller.registry.lookup("greeter.greet").definition.description


async def test_a_catalogue_larger_than_a_message_arrives_whole(team):
    noise = random.Random(0)
    skills = [saying(n, f"skill{n}", description=noise.randbytes(5000).hex()) for n in range(300)]
    worker = await team.worker(*skills)
    assert len(worker.catalogue.packed) > 1 << 20
    caller = await team.caller()
    assert len(caller.registry) == 300
    assert await answer_of(caller, "skill299") == 299
