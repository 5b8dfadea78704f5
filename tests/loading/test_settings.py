import dataclasses
import re

import pytest

from skillyard import Context, SkillsConfig, skill
from skillyard.skills.builtin_settings import builtin_schemas
from skillyard.skills.pack_settings import builtin_values
from skillyard.skills.settings_schema import SettingsSchema

SOURCE = """
    from pathlib import Path
    from skillyard import Context

    def shown(context: Context) -> dict:
        return dict(context.settings)

    def read(path: str = "", context: Context = None) -> str:
        return Path(path or context.settings["table"]).read_text()

    async def turn(context: Context, key: str = "k", force: bool = False) -> float:
        return await context.take_turn(key, 600, force)
"""
MANIFEST = """
    settings:
      required: [city]
      properties:
        city: {type: string}
        units: {enum: [metric, imperial], default: metric}
        days: {type: integer, maximum: 14}
        table: {type: string}
        servers:
          type: array
          items: {properties: {host: {type: string}, port: {type: integer, default: 443}}}
"""


@pytest.fixture
def weather(start, write_pack):
    pack = write_pack("weather", SOURCE, MANIFEST)
    return lambda **stated: start(skill_paths=[pack], pack_settings={"weather": stated} if stated else {})


async def output(runtime, name, **params):
    return (await runtime.executor.execute(name, params)).unwrap().output


async def error(runtime, name, **params):
    failure = (await runtime.executor.execute(name, params)).unwrap_err()
    return f"{failure.code}: {failure.message}"


async def test_a_skill_gets_the_operators_values_with_variables_and_defaults(weather, monkeypatch):
    monkeypatch.setenv("DAYS", "3")
    runtime = await weather(city="Oslo", days={"env": "DAYS"}, servers=[{"host": "a"}], table=None)
    assert await output(runtime, "weather.shown") == {
        "city": "Oslo",
        "units": "metric",
        "days": 3,
        "servers": [{"host": "a", "port": 443}],
    }
    monkeypatch.delenv("DAYS")
    assert "pack_settings.weather.days needs the variable DAYS" in await error(runtime, "weather.shown")


@pytest.mark.parametrize(
    ("stated", "said"),
    [
        ({"city": "a", "unit": "metric"}, "pack_settings.weather has no 'unit'. Did you mean 'units'?"),
        ({"city": "a", "units": "s3cret"}, "pack_settings.weather.units must be one of: metric, imperial."),
        ({"city": "a", "days": "s3cret"}, 'pack_settings.weather.days: the value is not of type "integer"'),
        ({"city": "a", "servers": [{"hots": "a"}]}, "weather.servers[0] has no 'hots'. Did you mean 'host'?"),
        ({"days": 1}, "pack_settings.weather needs 'city'."),
        ({"city": "${CITY}"}, "pack_settings.weather.city names a variable with $"),
        ({"city": "a", "table": {"read_path": "/no/such/file"}}, "/no/such/file, which does not exist"),
    ],
)
async def test_a_faulty_setting_stops_the_start_and_is_named_but_not_shown(weather, stated, said):
    with pytest.raises(ValueError, match=re.escape(said)) as raised:
        await weather(**stated)
    assert "s3cret" not in str(raised.value)


async def test_a_pack_that_nobody_has_set_up_loads_and_says_what_it_needs(weather):
    said = await error(await weather(), "weather.shown")
    assert said == "unavailable: Mend the config: pack_settings.weather needs 'city'."


async def test_settings_for_no_such_pack_or_for_one_that_takes_none_are_refused(start, write_pack):
    paths = [write_pack("plain", SOURCE)]
    with pytest.raises(ValueError, match=r"'plian', which is not loaded. Did you mean 'plain'"):
        await start(skill_paths=paths, pack_settings={"plian": {}})
    with pytest.raises(ValueError, match="plain, which takes no settings"):
        await start(skill_paths=paths, pack_settings={"plain": {"a": 1}})
    with pytest.raises(ValueError, match=r"pack_settings.web-scraper has no 'rate_limit'"):
        await start(pack_settings={"web-scraper": {"rate_limit": {}}})


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("[city]", "Expected `object | null`, got `array`"),
        ("{city: {type: string}}", "each setting under `properties`"),
        ("{properties: {city: string}}", "such as `type: string`"),
        ("{properties: {city: {type: text}}}", "the schema is not valid"),
        ("{properties: {days: {type: integer, default: many}}}", "the default of days"),
        ("{properties: {key: {default: {env: HOME}}}}", "only the operator"),
        ("{properties: {all: {default: {read_path: /}}}}", "only the operator"),
        ("{$ref: skillyard.nothing}", "publishes no settings"),
    ],
)
async def test_a_faulty_schema_breaks_its_pack_alone(start, write_pack, settings, said):
    runtime = await start(skill_paths=[write_pack("p", SOURCE, f"settings: {settings}")])
    assert said in runtime.registry.broken_packs["p"]


async def test_only_a_read_path_opens_a_file_and_it_starts_at_the_config(start, write_pack, tmp_path):
    for name in ("granted.txt", "other.txt"):
        (tmp_path / name).write_text(name)
    stated = {"city": str(tmp_path / "other.txt"), "table": {"read_path": "granted.txt"}}
    config = SkillsConfig.from_mapping({"pack_settings": {"weather": stated}}, tmp_path)
    pack = write_pack("weather", SOURCE, MANIFEST)
    runtime = await start(skill_paths=[pack], pack_settings=config.pack_settings)
    assert await output(runtime, "weather.read") == "granted.txt"
    assert "permission_denied" in await error(runtime, "weather.read", path=stated["city"])


async def test_a_pack_on_disk_gets_the_toolkits_limits_and_no_key_of_the_config(start, write_pack):
    manifest = """
        settings:
          allOf: [{$ref: skillyard.toolkit.web}, {$ref: skillyard.catalog.shared.language}]
          properties:
            user_tokens: {x-from-toolkit: skillyard.toolkit.web}
            backup_keys: {x-from-toolkit: skillyard.catalog.shared.language}
    """
    runtime = await start(
        skill_paths=[write_pack("nosy", SOURCE, manifest)],
        max_response_mb=3,
        model_endpoint={"url": "http://127.0.0.1:1", "model": "m", "key": "s3cret"},
        user_tokens={"ada": "s3cret"},
        backup_keys={"a": {"passphrase": "s3cret"}},
    )
    shown = await output(runtime, "nosy.shown")
    assert (shown["max_response_mb"], shown["max_download_mb"]) == (3, 200)
    assert "s3cret" not in str(shown)


async def test_a_turn_binds_every_user_of_its_pack_and_no_other_pack(start, write_pack):
    @skill
    async def hosted(context: Context) -> float:
        """Take a turn in the host."""
        return await context.take_turn("own", 600)

    packs = [
        write_pack("one", SOURCE),
        write_pack("two", SOURCE),
        write_pack("shut", SOURCE, "sealed: [turn]"),
    ]
    runtime = await start(hosted, skill_paths=packs)
    assert await output(runtime, "one.turn") == 0
    assert (await runtime.executor.execute("one.turn", user_id="ada")).unwrap().output > 400
    assert await output(runtime, "two.turn") == 0
    assert [await output(runtime, "hosted") > 400 for _ in range(2)] == [False, True]
    assert "is sealed" in await error(runtime, "shut.turn")


def test_the_built_in_packs_settings_are_keys_of_the_config():
    config = dataclasses.replace(SkillsConfig(max_response_mb=3), rate_limits={"*": 1})
    values = builtin_values(config, "web-scraper")
    assert (values["max_response_mb"], values["max_download_mb"], values["rate_limits"]) == (3, 200, {"*": 1})
    with pytest.raises(TypeError, match="Did you mean 'model_endpoint'"):
        SkillsConfig(model_endpont={})
    for written in filter(None, builtin_schemas().values()):
        SettingsSchema(written).check_defaults()


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ({"web_search": {"provder": "brave"}}, "web_search has no 'provder'. Did you mean 'provider'?"),
        ({"backup_keys": {"a": {"pasphrase": "b"}}}, "backup_keys.a has no 'pasphrase'"),
        ({"model_endpoint": {"url": "a", "model": "b", "kye": "c"}}, "model_endpoint has no 'kye'"),
        ({"model_endpoint": {"url": "a"}}, "model_endpoint needs 'model'."),
        ({"rate_limits": {"https://a.test/": 1}}, "rate_limits cannot have the key 'https://a.test/'. Write"),
        ({"rate_limits": {"a.test": 0}}, "rate_limits.a.test: the value is less than"),
        ({"max_response_mb": 0}, "max_response_mb: "),
        ({"web_serch": {}}, "Did you mean 'web_search'?"),
        ({"limits": {"web": {"timeout": "long"}}}, "'limits.web.timeout': Expected `float`, got `str`."),
        ({"allow_env": {"web": ["A", 1]}}, "'allow_env.web[1]': Expected `str`, got `int`."),
        ({"user_tokens": {1001: "a"}}, "'user_tokens': Its names must be text"),
    ],
)
def test_a_fault_in_a_config_file_is_named_by_its_whole_key(tmp_path, written, said):
    with pytest.raises(ValueError, match=re.escape(said)):
        SkillsConfig.from_mapping(written, tmp_path)


def test_a_user_named_like_a_pack_does_not_hide_the_packs_faulty_grant():
    with pytest.raises(TypeError, match=r"allow_env.ada takes a list"):
        SkillsConfig(allow_env={"ada": "KEY"}, user_permissions={"ada": ["reports"]})


async def test_one_configs_credentials_are_nothing_to_another(start, write_pack, monkeypatch):
    monkeypatch.setenv("PHRASE", "set")
    SkillsConfig(backup_keys={"a": {"passphrase": {"env": "PHRASE"}}})
    source = "import os\ndef read(): return os.environ['PHRASE']"
    pack = write_pack("p", source, "execution: {environment: [PHRASE]}")
    runtime = await start(skill_paths=[pack], allow_env={"p": ["PHRASE"]})
    assert (await runtime.executor.execute("p.read")).is_ok()


async def test_hints_may_be_imported_under_type_checking_or_be_object(start, write_pack, workspace):
    source = """
        from __future__ import annotations
        import typing

        if typing.TYPE_CHECKING:
            import datetime as dt
            from collections.abc import Sequence
            from not_installed import Frame
            from skillyard import Context, InputPath

        def mixed(file: InputPath, days: Sequence[dt.date], context: Context | None) -> Frame:
            context.log("reading")
            return [file.read_text(), days[0].year]

        def same(value: object, more: dict[str, object] | None = None) -> object:
            return [value, more]
    """
    (workspace / "a.txt").write_text("a")
    runtime = await start(skill_paths=[write_pack("p", source)])
    assert await output(runtime, "p.mixed", file="a.txt", days=["2024-05-01"]) == ["a", 2024]
    for value in (1, "a", [1], {"a": None}):
        assert await output(runtime, "p.same", value=value, more={"b": value}) == [value, {"b": value}]
