import pytest

from skillyard import skill

TOOLS = """
from skillyard import InputPath, OutputPath

def read(file: InputPath) -> str:
    return file.read_text()

def write(text: str, target: OutputPath) -> None:
    target.write_text(text)

def size(text: str) -> int:
    return len(text)
"""
COMPOSITIONS = """
compositions:
  copy_loudly:
    parameters:
      file: {type: string, x-path: input, required: true}
      target: {type: string, x-path: output, required: true}
    pipeline: [read, shout, write]
  peek:
    chain: [{skill: read, params: {file: private.txt}}]
  measure:
    parallel: [size, {skill: shout, output_key: loud}]
  choose:
    router: [{skill: measure, when: {level: [1, 2]}}]
    fallback: size
  phone_home:
    chain: [upload]
  phone_openly:
    execution: {requires_network: true}
    chain: [upload]
"""


@skill(requires_network=True)
async def upload():
    return "sent"


@pytest.fixture
async def runtime(start, skills, skills_folder, write_pack):
    write_pack("notes", TOOLS, COMPOSITIONS)
    runtime = await start(*skills, upload, skill_paths=[skills_folder], max_concurrent_executions=1)
    assert runtime.registry.broken_packs == {}
    return runtime


async def test_a_declared_pipeline_passes_on_the_files_that_its_caller_named(runtime, workspace):
    (workspace / "in.txt").write_text("hello")
    result = await runtime.executor.execute("notes.copy_loudly", {"file": "in.txt", "target": "out.txt"})
    assert result.unwrap().output["target"] == str(workspace / "out.txt")
    assert (workspace / "out.txt").read_text() == "hello!"


async def test_a_declared_composition_reaches_no_file_that_its_caller_did_not_name(runtime, workspace):
    (workspace / "private.txt").write_text("mine")
    assert (await runtime.executor.execute("notes.read", {"file": "private.txt"})).is_ok()
    assert (await runtime.executor.execute("notes.peek")).unwrap_err().code == "permission_denied"


async def test_a_declared_composition_has_the_network_only_if_its_pack_is_granted_it(runtime, start):
    for name in ("notes.phone_home", "notes.phone_openly"):
        assert (await runtime.executor.execute(name)).unwrap_err().code == "permission_denied"
    granted = await start(upload, skill_paths=runtime.config.skill_paths, allow_network=["notes"])
    assert (await granted.executor.execute("notes.phone_openly")).unwrap().output == "sent"


async def test_declared_compositions_nest_and_route_on_values_given_as_text(runtime):
    routed = await runtime.executor.execute("notes.choose", {"text": "abc", "level": "2"})
    assert routed.unwrap().output == {"size": 3, "loud": "abc!"}
    assert (await runtime.executor.execute("notes.choose", {"text": "abc", "level": 3})).unwrap().output == 3


@pytest.fixture
def start_with(start, skills, skills_folder):
    async def start_with(composition):
        (skills_folder / "flows").mkdir(exist_ok=True)
        (skills_folder / "flows/pack.yaml").write_text(f"name: flows\ncompositions:\n  go: {composition}\n")
        return await start(*skills, skill_paths=[skills_folder])

    return start_with


async def test_a_pack_can_hold_compositions_alone(start_with):
    for _ in ("read from its file", "remembered"):
        runtime = await start_with("{chain: [{skill: find, rename: {count: a}}, add]}")
        assert (await runtime.executor.execute("flows.go", {"query": "q"})).unwrap().output == 2


@pytest.mark.parametrize(
    ("composition", "said"),
    [
        ("{chain: [{skill: echo, params: {value: {$from: later}}}]}", "no earlier step"),
        ("{chain: [echo], parallel: [echo]}", "exactly one of"),
        ("{chain: []}", "no steps"),
        ("{chain: [echo], fallback: echo}", "only a router"),
        ("{router: [echo]}", "`when`"),
        ("{pipeline: [{skill: echo, when: {a: 1}}]}", "only a step of a router"),
        ("{pipline: [echo]}", "Did you mean 'pipeline'?"),
        ("{chain: [echo], execution: {sandbox_level: none}}", "always runs confined"),
    ],
)
async def test_a_faulty_composition_stops_its_pack_from_loading(start_with, composition, said):
    assert said in (await start_with(composition)).registry.broken_packs["flows"]


async def test_a_declared_composition_takes_what_its_own_and_built_in_steps_need(
    start, skills_folder, write_pack, workspace
):
    manifest = """
skills: {read: {execution: {timeout: 100}}}
compositions:
  solve: {chain: [read, math_calculate]}
  copy: {pipeline: [solve, write]}
"""
    write_pack("sums", TOOLS, manifest)
    runtime = await start(skill_paths=[skills_folder], enable_builtin=True, builtin_skills=["math_calculate"])
    definition = runtime.registry.lookup("sums.solve").definition
    assert definition.parameters_schema["required"] == ["file"]
    assert definition.timeout_seconds > 100
    (workspace / "in.txt").write_text("6*7")
    (workspace / "out.txt").write_text("old")
    params = {"file": "in.txt", "target": "out.txt"}
    assert "overwrite" in (await runtime.executor.execute("sums.copy", params)).unwrap_err().message
    (await runtime.executor.execute("sums.copy", params | {"overwrite": True})).unwrap()
    assert (workspace / "out.txt").read_text() == "42"
