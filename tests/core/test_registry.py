import re

import pytest

from skillyard import Pack, SkillsConfig, skill


def named(name, description="", **options):
    return skill(lambda: name, name=name, description=description, **options)


async def test_a_mistyped_name_gets_a_suggestion(start):
    runtime = await start()
    runtime.registry.add_pack(Pack("files"), [named("rename"), named("delete")])
    for typed in ("files.renam", "rename", "FILES.RENAME", "files"):
        error = (await runtime.executor.execute(typed)).unwrap_err()
        assert (error.code, "files.rename" in error.message) == ("not_found", True)


async def test_update_disable_and_remove_take_effect_at_once(start):
    runtime = await start(named("one", aliases=["uno"]))
    registry, execute = runtime.registry, runtime.executor.execute
    registry.update("uno", permissions=["admin"])
    assert (await execute("one")).unwrap_err().code == "permission_denied"
    registry.update("one", permissions=[])
    registry.disable("one")
    assert ((await execute("uno")).unwrap_err().code, registry.list_skills()) == ("disabled", [])
    registry.enable("one")
    assert (await execute("uno")).unwrap().output == "one"
    registry.remove("one")
    assert (await execute("uno")).unwrap_err().code == "not_found"


async def test_a_pack_with_a_taken_name_adds_nothing(start):
    runtime = await start(named("taken"))
    with pytest.raises(ValueError, match="already registered"):
        runtime.registry.add_pack(Pack("p"), [named("free"), named("other", aliases=["taken"])])
    assert len(runtime.registry) == 1


async def test_tool_names_are_legal_and_resolve_back(start):
    names = ["files.rename", "x" * 70, "x" * 71, "größe"]
    runtime = await start(*map(named, names))
    for name, schema in zip(names, runtime.registry.get_schemas(), strict=True):
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", schema["function"]["name"])
        assert (await runtime.executor.execute(schema["function"]["name"])).unwrap().output == name


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, {"local", "remote"}),
        ({"tag": "web"}, {"remote"}),
        ({"capability": "offline"}, {"local"}),
        ({"category": "maps"}, {"local"}),
        ({"requires_network": False}, {"local"}),
        ({"max_timeout": 10}, {"remote"}),
        ({"permissions": []}, {"local"}),
        ({"permissions": ["paid"]}, {"local", "remote"}),
    ],
)
async def test_search_takes_filters(start, filters, expected):
    runtime = await start(
        named("local", "Forecast the weather", capabilities=["offline"], category="maps"),
        named(
            "remote",
            "Weather now",
            tags=["web"],
            requires_network=True,
            timeout_seconds=5,
            permissions=["paid"],
        ),
        named("other", "Rename files"),
    )
    assert {definition.name for definition in runtime.registry.search("weather", **filters)} == expected


async def test_a_skill_tagged_search_hidden_runs_but_is_not_found(runtime):
    runtime.registry.register(skill(name="walrus", description="Weigh a walrus.")(lambda: 1))
    assert [found.name for found in runtime.registry.search("walrus")] == ["walrus"]
    runtime.registry.update("walrus", tags=["search-hidden"])
    assert "walrus" not in [found.name for found in runtime.registry.search("walrus")]
    assert (await runtime.executor.execute("walrus", {})).unwrap().output == 1


async def test_search_follows_the_registry(start):
    registry = (await start(named("one", "Forecast the weather"))).registry

    def found(query):
        return [definition.name for definition in registry.search(query)]

    assert found("weather") == ["one"]
    registry.register(named("two", examples=["Will it rain tomorrow?"]))
    registry.update("one", description="Rename files")
    assert (found("rain"), found("weather"), found("renaming")) == (["two"], [], ["one"])
    registry.disable("one")
    registry.remove("two")
    assert (found("rain"), found("renaming")) == ([], [])


async def test_the_operators_limits_replace_a_skills_own(start):
    limits = {"*": {"timeout": 5, "memory_limit_mb": 100}, "one": {"timeout": 7}}
    runtime = await start(named("one", timeout_seconds=60), named("two"), limits=limits)
    stated = [(each.timeout_seconds, each.memory_limit_mb) for each in runtime.registry.list_skills()]
    assert stated == [(7, 100), (5, 100)]


async def test_builtin_skills_picks_among_the_built_ins(start):
    runtime = await start(enable_builtin=True, builtin_skills=["math_calculate"])
    assert [definition.name for definition in runtime.registry.list_skills()] == ["math_calculate"]
    with pytest.raises(ValueError, match="Did you mean 'math_calculate'"):
        await start(enable_builtin=True, builtin_skills=["math_calculator"])


@pytest.mark.parametrize(
    ("text", "named_in_error"),
    [
        ("max_retrys: 1", "Did you mean 'max_retries'"),
        ("max_retries: many", "'max_retries'"),
        ("max_workers: 0", "above zero"),
        ("limits: {'*': {memory: 1}}", "memory_limit_mb"),
        ("a: [", "line"),
        ("- a", "mapping"),
        ("a: &a [*a]", "nests"),
        ("a: " + "[" * 100_000, "nest"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_config_file_names_its_fault(tmp_path, text, named_in_error):
    (file := tmp_path / "skillyard.yaml").write_text(text)
    with pytest.raises(ValueError, match=named_in_error):
        SkillsConfig.from_file(file)


def test_paths_in_a_config_file_start_at_the_file(tmp_path):
    (file := tmp_path / "skillyard.yaml").write_text("skill_paths: [packs]\nworkspace: work")
    config = SkillsConfig.from_file(file)
    assert (config.skill_paths, config.workspace) == ([tmp_path / "packs"], tmp_path / "work")
    assert file in config.secret_paths
