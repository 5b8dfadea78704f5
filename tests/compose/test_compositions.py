import asyncio
import json
from typing import Any

import pytest
from pydantic import BaseModel

from skillyard import InputPath, OutputPath, ParallelSkills, SkillChain, SkillPipeline, SkillRouter, skill


def register(runtime, composition, name, **options):
    runtime.registry.register(composition.as_skill(runtime.registry, name=name, **options))


async def output_of(runtime, composition, params=None):
    return (await composition.execute(runtime.executor, params)).unwrap().output


async def error_of(runtime, composition, params=None):
    return (await composition.execute(runtime.executor, params)).unwrap_err()


async def test_a_pipeline_gives_a_text_parameter_the_previous_output_as_json(runtime):
    pipeline = SkillPipeline()
    pipeline.add_stage("find", output_key="search_results")
    pipeline.add_stage("shout", output_key="summary")
    given = {"query": "ai", "reader": "Ada"}
    context = await output_of(runtime, pipeline, given)
    assert list(context) == ["query", "reader", "search_results", "summary"]
    assert json.loads(context["summary"].removesuffix("!")) == context["search_results"]
    assert given == {"query": "ai", "reader": "Ada"}


async def test_a_stage_prefers_its_own_parameters_then_the_context_then_the_previous_output(runtime):
    pipeline = (
        SkillPipeline().add_stage("find").add_stage("add", "own", params={"a": {"$from": 0, "path": "count"}})
    )
    pipeline.add_stage("add", "previous").add_stage(
        "add", "fixed", params={"b": {"$from": "input", "path": "n"}}
    )
    context = await output_of(runtime, pipeline, {"query": "q", "b": 10, "n": 100})
    assert [context[key] for key in ("count", "own", "previous", "fixed")] == [1, 11, 21, 121]


async def test_the_previous_output_is_not_guessed_between_two_parameters(runtime):
    async def divide(top: int, bottom: int):
        return top / bottom

    runtime.registry.register(divide)
    error = await error_of(runtime, SkillChain(["add", "divide"]), {"a": 1})
    assert "'top'" in error.message
    assert "'bottom'" in error.message


@pytest.mark.parametrize("value", [0, False, ""], ids=repr)
async def test_an_empty_value_passes_along_a_pipeline_and_a_chain(runtime, value):
    async def need(it: Any):
        return it

    runtime.registry.register(need)
    pipeline = SkillPipeline().add_stage("echo", "first").add_stage("need", "second")
    assert repr((await output_of(runtime, pipeline, {"value": value}))["second"]) == repr(value)
    assert repr(await output_of(runtime, SkillChain(["echo", "need"]), {"value": value})) == repr(value)


async def test_a_failed_stage_ends_the_pipeline_and_is_named(runtime, ran):
    error = await error_of(runtime, SkillPipeline().add_stage("echo").add_stage("fail").add_stage("echo"))
    assert (error.message, error.metadata) == ("Step 1 (fail) failed: The line is busy.", {"failed_step": 1})
    assert ran == ["echo", "fail"]


async def test_a_missing_skill_a_bad_reference_or_a_misspelt_argument_runs_nothing(runtime, ran):
    assert (await error_of(runtime, SkillChain(["echo", "shuot"]))).code == "not_found"
    forward = SkillPipeline().add_stage("echo").add_stage("echo", params={"value": {"$from": "later"}})
    assert "no earlier step" in (await error_of(runtime, forward)).message
    misspelt = await error_of(runtime, ParallelSkills(["shout"]), {"text": "a", "dryrun": True})
    assert "Did you mean 'dry_run'?" in misspelt.message
    assert "no steps" in (await error_of(runtime, SkillPipeline())).message
    assert ran == []


async def test_a_pipeline_follows_changes_to_itself_and_to_the_registry(runtime):
    pipeline = SkillPipeline().add_stage("add", "one")
    await output_of(runtime, pipeline, {"a": 0})
    assert await output_of(runtime, pipeline.add_stage("shout", "two"), {"a": 0}) == {
        "a": 0,
        "one": 1,
        "two": "1!",
    }
    runtime.registry.disable("shout")
    assert (await error_of(runtime, pipeline, {"a": 0})).code == "disabled"


async def test_a_chain_renames_keys_and_gives_the_last_output(runtime):
    assert await output_of(runtime, SkillChain([("find", {"count": "a"}), ("add", {})]), {"query": "q"}) == 2
    error = await error_of(runtime, SkillChain([("find", {"cuont": "a"}), "add"]), {"query": "q"})
    assert "Did you mean 'count'?" in error.message
    assert (
        "no parameter 'b'"
        in (await error_of(runtime, SkillChain(["shout", "add"]), {"text": "", "b": 1})).message
    )


async def test_parallel_skills_run_at_the_same_time(start):
    meeting = asyncio.Barrier(2)

    async def meet(word: str):
        await meeting.wait()
        return word

    runtime = await start(meet, default_timeout_seconds=5)
    parallel = ParallelSkills(["meet"]).add_skill("meet", "other", params={"word": "b"})
    assert await output_of(runtime, parallel, {"word": "a"}) == {"meet": "a", "other": "b"}


async def test_a_parallel_run_with_a_failed_member_carries_the_other_outputs(runtime):
    register(runtime, parallel := ParallelSkills(["add", "fail"]), "both")
    direct = await error_of(runtime, parallel, {"a": 1})
    registered = (await runtime.executor.execute("both", {"a": 1})).unwrap_err()
    errors = {"fail": {"code": "failed", "message": "The line is busy."}}
    assert direct.metadata == registered.metadata == {"outputs": {"add": 2}, "errors": errors}


async def test_parallel_members_cannot_refer_to_each_other(runtime):
    parallel = ParallelSkills(["add"]).add_skill("echo", params={"value": {"$from": "add"}})
    assert "only to 'input'" in (await error_of(runtime, parallel, {"a": 1})).message


async def test_a_router_takes_the_first_route_that_fits_or_its_fallback(runtime):
    async def has_text(params):
        return "text" in params

    router = SkillRouter(fallback="echo").add_route("add", lambda params: params.get("kind") == "sum")
    router.add_route("shout", has_text)
    result = (await router.execute(runtime.executor, {"kind": "sum", "a": 1, "text": "a"})).unwrap()
    assert (result.output, result.metadata) == (2, {"routed_to": "add"})
    runtime.registry.disable("add")
    assert await output_of(runtime, router, {"text": "a"}) == "a!"
    assert await output_of(runtime, router, {"value": 3}) == 3


async def test_a_router_says_when_no_route_fits_or_a_condition_raises(runtime):
    router = SkillRouter().add_route("add", lambda params: params["kind"])
    assert "no fallback" in (await error_of(runtime, router, {"kind": ""})).message
    assert "The condition for add raised KeyError" in (await error_of(runtime, router)).message


async def test_a_registered_composition_advertises_what_its_steps_take(runtime):
    register(runtime, SkillPipeline().add_stage("find", "found").add_stage("shout", "loud"), "research")
    definition = runtime.registry.get("research").definition
    schema = definition.parameters_schema
    assert (schema["required"], schema["properties"]["dry_run"]["type"]) == (["query"], "boolean")
    assert definition.timeout_seconds == 60
    error = (await runtime.executor.execute("research", {"qeury": "a"})).unwrap_err()
    assert "Did you mean 'query'?" in error.message
    with pytest.raises(ValueError, match="no skill 'absent'"):
        register(runtime, SkillChain(["absent"]), "broken")


class Place(BaseModel):
    city: str


async def test_a_registered_chain_passes_models_and_files_to_its_steps(runtime, workspace):
    def stamp(place: Place, source: InputPath, target: OutputPath):
        target.write_text(source.read_text() + place.city)

    runtime.registry.register(stamp)
    register(runtime, SkillChain(["stamp"]), "stamped")
    (workspace / "in.txt").write_text("to ")
    params = {"place": '{"city": "Oslo"}', "source": "in.txt", "target": "out.txt"}
    (await runtime.executor.execute("stamped", params)).unwrap()
    assert (await runtime.executor.execute("stamped", params)).is_err()
    (await runtime.executor.execute("stamped", params | {"overwrite": True})).unwrap()
    assert (workspace / "out.txt").read_text() == "to Oslo"


async def test_compositions_nest_under_a_concurrency_limit_of_one(start, skills):
    runtime = await start(*skills, max_concurrent_executions=1, default_timeout_seconds=5)
    register(runtime, SkillChain(["add", "add"]), "twice")
    register(runtime, ParallelSkills(["twice", "whoami"]), "both")
    register(runtime, SkillRouter(fallback="both"), "routed")
    register(runtime, SkillPipeline().add_stage("routed"), "outer")
    outcomes = await asyncio.gather(
        *(runtime.executor.execute("outer", {"a": n}, "ada", "s") for n in range(5))
    )
    expected = [{"a": n, "twice": n + 2, "whoami": ["ada", "s"]} for n in range(5)]
    assert [outcome.unwrap().output for outcome in outcomes] == expected


@pytest.mark.parametrize("is_registered", [False, True])
async def test_each_step_needs_its_permission_and_its_confirmation(start, is_registered):
    @skill(permissions=["pay"], requires_confirmation=True)
    async def pay():
        return "paid"

    runtime = await start(pay, user_permissions={"ada": ["pay"]})
    register(runtime, chain := SkillChain(["pay"]), "checkout")

    def call(user, **options):
        if is_registered:
            return runtime.executor.execute("checkout", {}, user, **options)
        return chain.execute(runtime.executor, {}, user, **options)

    assert (await call(None, confirm=lambda _: True)).unwrap_err().code == "permission_denied"
    assert (await call("ada")).unwrap_err().code == "confirmation_required"
    assert (await call("ada", confirm=lambda _: True)).unwrap().output == "paid"


async def test_a_retry_repeats_the_failed_step_alone(start, skills, ran):
    runtime = await start(*skills, max_retries=1)
    register(runtime, SkillChain(["echo", "fail"]), "flaky")
    assert (await runtime.executor.execute("flaky")).unwrap_err().retryable
    assert ran == ["echo", "fail", "fail"]


@pytest.fixture
def hanging(runtime, ran):
    started = asyncio.Event()

    async def hang():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            ran.append("stopped")

    runtime.registry.register(hang)
    register(runtime, ParallelSkills(["hang"]).add_skill("hang", "again"), "both")
    return started


async def test_the_deadline_of_a_composition_ends_its_steps(runtime, ran, hanging):
    register(runtime, SkillChain(["both", "echo"]), "brief", timeout_seconds=0.2)
    error = (await runtime.executor.execute("brief")).unwrap_err()
    assert (error.code, ran) == ("timeout", ["stopped", "stopped"])
    assert "brief did not finish" in error.message


async def test_cancelling_a_composition_stops_its_steps(runtime, ran, hanging):
    task = asyncio.create_task(SkillChain(["both", "echo"]).execute(runtime.executor))
    await hanging.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert ran == ["stopped", "stopped"]


async def test_a_composition_that_contains_itself_meets_the_depth_limit(runtime):
    register(runtime, SkillChain(["loop"]), "loop", parameters_schema={})
    assert (await runtime.executor.execute("loop")).unwrap_err().code == "limit_exceeded"


async def test_a_composition_whose_steps_work_on_files_is_not_remembered(runtime, workspace):
    def read(file: InputPath):
        return file.read_text()

    runtime.registry.register(read)
    register(runtime, SkillChain(["read", "shout"]), "inner")
    register(runtime, SkillChain(["inner"]), "outer", cacheable=True)
    for text in ("one", "two"):
        (workspace / "a.txt").write_text(text)
        assert (await runtime.executor.execute("outer", {"file": "a.txt"})).unwrap().output == f"{text}!"
    register(runtime, SkillChain(["add"]), "pure", cacheable=True)
    assert [(await runtime.executor.execute("pure", {"a": 1})).unwrap().cached for _ in "12"] == [False, True]


async def test_an_argument_that_the_steps_would_overrule_is_refused(runtime, ran):
    own = {"dry_run": False}
    pipeline = SkillPipeline().add_stage("shout", "loud", params=own)
    for composition in (pipeline, SkillChain().add_step("shout", params=own)):
        error = await error_of(runtime, composition, {"text": "a", "dry_run": True})
        assert "sets 'dry_run' for shout itself" in error.message
    register(runtime, pipeline, "open", parameters_schema={"type": "object", "additionalProperties": True})
    assert (await runtime.executor.execute("open", {"text": "a", "dry_run": True})).is_err()
    assert ran == []
    assert (await output_of(runtime, pipeline, {"text": "a", "dry_run": False}))["loud"] == "a!"


async def test_stages_can_refine_one_key_in_turn(runtime):
    pipeline = SkillPipeline().add_stage("shout", "text").add_stage("shout", "text")
    pipeline.add_stage("echo", "last", params={"value": {"$from": "text"}})
    assert await output_of(runtime, pipeline, {"text": "a"}) == {"text": "a!!", "last": "a!!"}


async def test_a_chain_drops_no_output_on_a_step_that_requires_nothing(runtime):
    async def script(args: list[str] | None = None, stdin: str = ""):
        return [args, stdin]

    runtime.registry.register(script)
    piped = SkillChain(["add"]).add_step("script", params={"args": ["-l"]})
    assert await output_of(runtime, piped, {"a": 1}) == [["-l"], "2"]
    error = await error_of(runtime, SkillChain(["add", "echo"]), {"a": 1})
    assert 'params={"value": {"$from": 0}}' in error.message
    assert await output_of(runtime, SkillChain(["add"]).add_step("echo", params={}), {"a": 1}) == "unset"
