from datetime import datetime

import pytest
from catalog.sites import reply, running_site

import skillyard
from skillyard import lexigram
from skillyard.fastskill import FastSkillService
from skillyard.lexigram import (
    Application,
    FunctionSkill,
    Ok,
    ParallelSkills,
    SkillDefinition,
    SkillExecutorProtocol,
    SkillPipeline,
    SkillProtocol,
    SkillRegistryProtocol,
    SkillResult,
    SkillRouter,
    SkillsConfig,
    SkillsModule,
    skill,
    skill_param,
)


@skill(name="generate_summary", description="Shorten a text")
@skill_param(name="text", type="string", description="The text", required=True)
@skill_param(name="max_length", type="integer", description="Its length")
async def generate_summary(text: str, max_length: int = 100) -> str:
    return text[:max_length] + "..."


@pytest.fixture
async def app():
    async with Application.boot(modules=[SkillsModule.stub()]) as app:
        yield app


@pytest.fixture
async def registry(app):
    return await app.container.resolve(SkillRegistryProtocol)


@pytest.fixture
async def executor(app):
    return await app.container.resolve(SkillExecutorProtocol)


def test_all_but_the_application_are_the_objects_of_the_core():
    names = set(lexigram.__all__) - {"Application", "Container", "SkillsModule"}
    assert [name for name in names if getattr(lexigram, name) is not getattr(skillyard, name)] == []


async def test_a_booted_application_lists_and_runs_the_built_ins():
    async with Application.boot(modules=[SkillsModule.configure(SkillsConfig(enable_builtin=True))]) as app:
        registry = await app.container.resolve(SkillRegistryProtocol)
        executor = await app.container.resolve(SkillExecutorProtocol)
        assert {"current_datetime", "math_calculate"} <= {each.name for each in registry.list_skills()}
        result = await executor.execute(skill_name="current_datetime", params={"format": "%Y-%m-%d %H:%M:%S"})
    assert result.is_ok()
    assert datetime.strptime(result.unwrap().output, "%Y-%m-%d %H:%M:%S")
    assert result.unwrap().duration_ms > 0


async def test_an_application_boots_with_the_module_that_was_added_to_it():
    app = Application(name="my-app")
    wanted = ["current_datetime", "web_search", "math_calculate"]
    config = SkillsConfig(enable_builtin=True, builtin_skills=wanted, default_timeout_seconds=30.0)
    app.add_module(SkillsModule.configure(config))
    async with app.boot():
        assert await app.container.resolve(SkillsConfig) is config
        with pytest.raises(RuntimeError, match="booted already"):
            await app.start()
    with pytest.raises(RuntimeError, match="my-app has not booted"):
        await app.container.resolve(SkillExecutorProtocol)


async def test_a_stub_is_empty_and_reads_no_file(workspace):
    (workspace / "application.yaml").write_text("ai_skills: {enable_builtin: true}")
    async with Application.boot(modules=[SkillsModule.stub()]) as app:
        assert (await app.container.resolve(SkillRegistryProtocol)).list_skills() == []
        assert isinstance(await app.container.resolve(SkillExecutorProtocol), SkillExecutorProtocol)


async def test_a_decorated_function_is_a_skill_with_a_schema(registry, executor):
    assert isinstance(generate_summary, FunctionSkill)
    assert isinstance(generate_summary, SkillProtocol)
    registry.register(generate_summary)
    assert registry.get("generate_summary") is generate_summary
    assert registry.get_schemas()[0]["function"]["parameters"]["required"] == ["text"]
    result = await executor.execute("generate_summary", {"text": "abcdef", "max_length": 2}, "ada", "s1")
    assert result.unwrap().output == "ab..."


async def test_a_class_that_follows_the_protocol_registers_like_any_skill(registry, executor):
    class Double:
        @property
        def definition(self):
            return SkillDefinition("double", "Double it", category="math")

        async def execute(self, **kwargs):
            return Ok(SkillResult("double", True, kwargs["n"] * 2))

        def validate(self, params):
            return [] if "n" in params else ["n is missing"]

    registry.register(double := Double())
    assert registry.get("double") is double
    assert [each.name for each in registry.list_skills(category="math", permissions=[])] == ["double"]
    assert (await executor.execute("double", {"n": 4})).unwrap().output == 8
    assert "n is missing" in (await executor.execute("double", {})).unwrap_err().message


async def test_a_pipeline_a_parallel_run_and_a_router_work_with_the_built_ins():
    hit = {"title": "AI", "url": "https://found.test/", "snippet": "New AI research shrinks large models."}
    with running_site() as site:
        url = site.serve({"/search": reply({"results": [hit | {"content": hit["snippet"]}]})})
        config = SkillsConfig(enable_builtin=True, web_search={"provider": "searxng", "url": url})
        async with Application.boot(modules=[SkillsModule.configure(config)]) as app:
            executor = await app.container.resolve(SkillExecutorProtocol)
            pipeline = SkillPipeline()
            pipeline.add_stage("web_search", output_key="search_results")
            pipeline.add_stage("text_summarize", output_key="summary")
            context = (await pipeline.execute(executor, {"query": "AI"})).unwrap().output
            assert context == {"query": "AI", "search_results": [hit], "summary": hit["snippet"]}
            both = await ParallelSkills(["web_search", "text_summarize"]).execute(
                executor, {"query": "a", "text": "b"}
            )
            assert both.unwrap().output == {"web_search": [hit], "text_summarize": "b"}
            router = SkillRouter(fallback="text_summarize").add_route(
                "web_search", lambda given: "query" in given
            )
            assert (await router.execute(executor, {"query": "a"})).unwrap().output == [hit]
            assert (await router.execute(executor, {"text": "b"})).unwrap().output == "b"


async def test_fronts_that_share_a_runtime_see_each_others_changes(start):
    runtime = await start(generate_summary)
    async with Application.boot(modules=[SkillsModule.configure(runtime)]) as app:
        executor = await app.container.resolve(SkillExecutorProtocol)
        await FastSkillService(runtime).execution_service.disable_service("generate_summary")
        assert (await executor.execute("generate_summary", {"text": "a"})).unwrap_err().code == "disabled"


async def test_misuse_is_refused_with_the_fix(app):
    with pytest.raises(LookupError, match="SkillRegistryProtocol"):
        await app.container.resolve(dict)
    with pytest.raises(ValueError, match="SkillsModule already"):
        app.add_module(SkillsModule.stub())
    with pytest.raises(TypeError, match="not a module"):
        Application(modules=[SkillsModule])
    with pytest.raises(RuntimeError, match="no module"):
        await Application().start()
    with pytest.raises(ValueError, match="with no config"):
        Application(modules=[SkillsModule.stub()], config_file="application.yaml")
