import asyncio
import logging
import sys
from contextlib import AsyncExitStack

import pytest

from skillyard import InputPath, Runtime, SkillExecutionError, SkillsConfig, skill
from skillyard.lexigram import Application, SkillsModule

EVERY_KEY = """
database: {password: hunter2}
ai_skills:
  name: ai-skills
  default_timeout_seconds: 30.0
  max_retries: 2
  max_concurrent_executions: 10
  cache_enabled: true
  cache_ttl_seconds: 300
  cache_backend: in_memory
  enforce_permissions: false
  auto_discover: false
  enable_builtin: true
  builtin_skills: [current_datetime, math_calculate, web_search, http_request]
"""


@pytest.fixture
async def boot(workspace):
    """Boots from an application.yaml with these settings, or this whole text, and gives the runtime."""
    async with AsyncExitStack() as stack:

        async def boot(settings, *skills, **options):
            text = settings if "\n" in settings else f"ai_skills: {{{settings}}}"
            (workspace / "application.yaml").write_text(text)
            app = Application.boot(modules=[SkillsModule.configure()], **options)
            runtime = await (await stack.enter_async_context(app)).container.resolve(Runtime)
            for each in skills:
                runtime.registry.register(each)
            return runtime

        yield boot


def names(runtime):
    return {each.name for each in runtime.registry.list_skills()}


def pack_in(folder, name):
    (folder / name).mkdir(parents=True)
    (folder / name / "pack.yaml").write_text(f"name: {name}\nmodule: {name}_tools.py")
    (folder / name / f"{name}_tools.py").write_text("def ping(): return 'pong'")


async def test_a_file_with_every_key_boots_with_the_built_ins_that_it_lists(boot):
    loaded = names(await boot(EVERY_KEY))
    assert loaded == {"current_datetime", "math_calculate", "web_search", "http_request"}
    others = await boot("enable_builtin: true, builtin_skills: [text_summarize, text_translate]")
    assert names(others) == {"text_summarize", "text_translate"}


async def test_name_marks_the_log(boot, caplog):
    with caplog.at_level(logging.INFO, "skillyard"):
        await boot("name: billing")
    assert "billing has started" in caplog.text


async def test_default_timeout_seconds_ends_a_slow_skill(boot):
    async def slow():
        await asyncio.sleep(5)

    runtime = await boot("default_timeout_seconds: 0.01", slow)
    assert (await runtime.executor.execute("slow", {})).unwrap_err().code == "timeout"


@pytest.mark.parametrize("retries", [0, 1])
async def test_max_retries_bounds_the_attempts(boot, retries):
    attempts = []

    async def flaky():
        attempts.append(1)
        raise SkillExecutionError("busy", retryable=True)

    await (await boot(f"max_retries: {retries}", flaky)).executor.execute("flaky", {})
    assert len(attempts) == retries + 1


async def test_max_concurrent_executions_makes_calls_wait(boot):
    running = []

    async def crowd():
        running.append(1)
        await asyncio.sleep(0.01)
        seen = len(running)
        running.pop()
        return seen

    runtime = await boot("max_concurrent_executions: 2", crowd)
    results = await asyncio.gather(*(runtime.executor.execute("crowd", {}) for _ in range(6)))
    assert max(result.unwrap().output for result in results) == 2


@pytest.mark.parametrize(
    ("settings", "cached"),
    [
        ("cache_backend: in_memory", True),
        ("cache_enabled: false", False),
        ("cache_ttl_seconds: 0.001", False),
    ],
)
async def test_the_cache_keys_decide_whether_a_result_is_remembered(boot, settings, cached):
    @skill(cacheable=True)
    async def one():
        return 1

    runtime = await boot(settings, one)
    await runtime.executor.execute("one", {})
    await asyncio.sleep(0.01)
    assert (await runtime.executor.execute("one", {})).unwrap().cached is cached


@pytest.mark.parametrize("enforced", [True, False])
async def test_enforce_permissions_decides_whether_anyone_may_call(boot, caplog, enforced):
    @skill(permissions=["admin"])
    async def guarded():
        return 1

    runtime = await boot(f"enforce_permissions: {enforced}", guarded)
    assert (await runtime.executor.execute("guarded", {})).is_err() is enforced
    assert ("enforce_permissions off" in caplog.text) is not enforced


async def test_enable_builtin_and_builtin_skills_choose_the_built_ins(boot):
    assert names(await boot("enable_builtin: false, builtin_skills: [math_calculate]")) == set()
    assert names(await boot("enable_builtin: true, builtin_skills: [math_calculate]")) == {"math_calculate"}


async def test_auto_discover_loads_the_packs_of_the_workspace_without_importing_them(boot, workspace):
    pack_in(workspace / "skills", "near")
    pack_in(workspace / ".agents/skills", "usual")
    pack_in(workspace / "downloads", "stray")
    assert names(await boot("auto_discover: false")) == set()
    runtime = await boot("auto_discover: true")
    assert names(runtime) == {"near.ping", "usual.ping"}
    assert (await runtime.executor.execute("near.ping", {})).unwrap().output == "pong"
    assert [name for name in sys.modules if "near_tools" in name] == []


async def test_auto_discover_loads_what_an_installed_package_advertises(boot, tmp_path, monkeypatch, caplog):
    site = tmp_path / "site"
    pack_in(site / "acme" / "packs", "shipped")
    (site / "acme" / "__init__.py").write_text("raise RuntimeError('imported')")
    (record := site / "acme-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[skillyard.packs]\ngood = acme.packs\nbad = acme.packs:main\n")
    monkeypatch.syspath_prepend(site)
    assert names(await boot("auto_discover: true")) == {"shipped.ping"}
    assert "bad = acme.packs:main" in caplog.text


@pytest.mark.parametrize(
    "grant",
    [
        "allow_network: [web]",
        "read_paths: [.]",
        "unconfined: true",
        "skill_paths: [.]",
        "anonymous_permissions: [admin]",
        "enforce_permissions: false, builtin_skills: [code_execute]",
    ],
)
async def test_a_grant_counts_only_in_a_file_that_was_named(boot, grant):
    with pytest.raises(ValueError, match="only in a file that you name"):
        await boot(grant)
    assert getattr(
        (await boot(grant, config_file="application.yaml")).config, key := grant.partition(":")[0]
    ) != (getattr(SkillsConfig(), key))


async def test_no_skill_can_read_the_file(boot):
    async def show(path: InputPath):
        return path.read_text()

    result = await (await boot(EVERY_KEY, show)).executor.execute("show", {"path": "application.yaml"})
    assert result.unwrap_err().code == "permission_denied"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cache_backend: disk", "no cache_backend 'disk'"),
        ("max_retry: 1", "Did you mean 'max_retries'"),
        ("max_retries: many", "max_retries"),
        ("enable_builtin: true, builtin_skills: [web_serch]", "Did you mean 'web_search'"),
        ("ai-skills:\n  max_retries: 1", "Did you mean 'ai_skills'"),
        ("ai_skills:\nmax_retries: 1", "indented under"),
        ("ai_skills:\n\tmax_retries: 1", "spaces, not tabs"),
        ("- ai_skills\n", "must hold sections"),
        ("ai_skills: [\n", r"application\.yaml: line 2"),
    ],
)
async def test_a_mistake_in_the_file_is_named(boot, text, message):
    with pytest.raises(ValueError, match=message):
        await boot(text)


async def test_without_a_section_the_defaults_hold_but_a_named_file_must_exist(boot):
    assert (await boot("database: {}\n")).config.max_retries == SkillsConfig().max_retries
    with pytest.raises(ValueError, match=r"other\.yaml: it cannot be read"):
        await boot("name: x", config_file="other.yaml")
