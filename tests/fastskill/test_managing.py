import asyncio
from typing import Literal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skillyard import FunctionSkill, Pack, SkillDefinition, SkillNotFoundError, skill
from skillyard.fastskill import FastSkillService


@skill(tags=["text"], capabilities=["text_extraction"], supported_formats=["txt"], timeout_seconds=60)
async def read(
    path: str,
    pages: list[int] | None = None,
    parts: list[Literal["head", "body"]] = ["body"],  # noqa: B006
    mode: Literal["plain", "rich"] = "plain",
    width: int = 0,
):
    """Read a document.

    Args:
        path: Where it is.
    """


@skill(tags=["web", "text"], capabilities=["text_extraction"], requires_network=True)
async def fetch():
    """Download a page."""


@skill(tags=["data", "nlp"], capabilities=["analysis", "data_analysis"], timeout_seconds=120)
async def study(seconds: float = 0):
    """Find correlations in a table."""
    await asyncio.sleep(seconds)


@pytest.fixture(autouse=True)
def demo(service):
    service.runtime.registry.add_pack(Pack("demo", "1.2.0"), [read, fetch, study])


def names(found):
    return [each["name"] for each in found]


async def test_a_listing_has_the_shape_of_a_service(services):
    optional = {"required": False, "description": ""}
    assert (await services.get_available_services())[0] == {
        "id": "demo.read",
        "name": "read",
        "description": "Read a document.",
        "skill_id": "demo",
        "version": "1.2.0",
        "enabled": True,
        "parameters": {
            "path": {"type": "string", "required": True, "description": "Where it is."},
            "pages": {"type": "array", **optional},
            "parts": {"type": "array", **optional, "default": ["body"], "enum": ["head", "body"]},
            "mode": {"type": "string", **optional, "default": "plain", "enum": ["plain", "rich"]},
            "width": {"type": "number", **optional, "default": 0},
        },
        "execution": {
            "timeout": 60,
            "memory_limit_mb": 256,
            "requires_network": False,
            "sandbox_level": "none",
        },
        "capabilities": ["text_extraction"],
        "supported_formats": ["txt"],
        "tags": ["text"],
    }


async def test_changing_a_listing_changes_no_service(services):
    details = await services.get_service_details("demo.read")
    details["tags"].clear()
    details["parameters"]["parts"]["default"].clear()
    details["parameters_schema"]["properties"].clear()
    again = await services.get_service_details("demo.read")
    assert (again["tags"], again["parameters"]["parts"]["default"]) == (["text"], ["body"])


async def test_services_are_found_by_capability_and_by_tag(services):
    assert names(await services.find_services_by_capability("text_extraction")) == ["read", "fetch"]
    assert names(await services.find_services_by_capability("data_analysis")) == ["study"]
    assert await services.find_services_by_capability("format_conversion") == []
    found = [names(await services.find_services_by_tag(tag)) for tag in ("web", "data", "text")]
    assert found == [["fetch"], ["study"], ["read", "fetch"]]


async def test_a_search_needs_every_key_and_any_value_of_a_list(services):
    criteria = {"capabilities": ["text_extraction", "analysis"], "tags": ["text", "nlp"]}
    assert names(await services.search_services(criteria)) == ["read", "fetch", "study"]
    criteria |= {"max_execution_time": 60}
    assert names(await services.search_services(criteria)) == ["read", "fetch"]
    assert names(await services.search_services(criteria | {"requires_network": False})) == ["read"]
    assert names(await services.search_services({"supported_formats": ["txt"]})) == ["read"]
    assert names(await services.search_services({"query": "correlation"})) == ["study"]
    assert await services.search_services({"query": "correlation", "tags": ["web"]}) == []


@pytest.mark.parametrize(
    ("criteria", "message"),
    [({"tag": ["a"]}, "Did you mean 'tags'"), ({"tags": "a"}, "`array.*`tags`"), ("text", "`object`")],
)
async def test_a_wrong_criterion_is_named(services, criteria, message):
    with pytest.raises(ValueError, match=message):
        await services.search_services(criteria)


async def test_an_update_and_a_disabled_or_removed_service_hold_for_the_executor_too(service, services):
    async def code():
        outcome = await service.runtime.executor.execute("demo.study", {"seconds": 5})
        return outcome.unwrap_err().code

    await services.update_service("demo.study", {"execution_timeout": 0.01, "enabled": True})
    assert await code() == "timeout"
    await services.disable_service("demo.study")
    assert await code() == "disabled"
    assert names(await services.get_available_services()) == ["read", "fetch"]
    assert (await services.get_service_details("demo.study"))["enabled"] is False
    await services.update_service("demo.study", {"enabled": True})
    assert await code() == "timeout"
    await services.remove_service("demo.study")
    assert await code() == "not_found"


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.dictionaries(
        st.sampled_from(
            ["enabled", "execution_timeout", "memory_limit_mb", "tags", "description", "timeout"]
        ),
        st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.lists(st.text(max_size=3)),
    )
)
async def test_an_update_is_made_whole_or_refused_whole(services, changes):
    before = await services.get_service_details("demo.read")
    try:
        await services.update_service("demo.read", changes)
    except ValueError:
        assert await services.get_service_details("demo.read") == before
    else:
        after = await services.get_service_details("demo.read")
        after |= after["execution"] | {"execution_timeout": after["execution"]["timeout"]}
        assert {key: after[key] for key in changes} == changes


@pytest.mark.parametrize(
    "method", ["get_service_details", "disable_service", "remove_service", "validate_service"]
)
async def test_an_unknown_id_raises_with_the_nearest_one(services, method):
    with pytest.raises(SkillNotFoundError, match=r"Did you mean 'demo\.read'"):
        await getattr(services, method)("demo.reed")


async def test_the_catalogue_is_valid(runtime):
    services = FastSkillService(runtime).execution_service
    for name in ("current_datetime", "math_calculate", "pdf_text_extractor"):
        assert await services.validate_service(name) is True


@pytest.mark.parametrize(
    ("description", "schema", "problem"),
    [
        ("", {}, "has no description"),
        ("Odd.", {"properties": {"n": {"type": "integer", "minimum": 1, "default": 0}}}, "its own default"),
        ("Odd.", {"properties": {}, "required": ["n"]}, "requires 'n'"),
    ],
)
async def test_a_faulty_definition_is_not_valid(service, services, description, schema, problem):
    service.runtime.registry.register(
        FunctionSkill(study.function, SkillDefinition("odd", description, schema))
    )
    assert await services.validate_service("odd") is False
    assert problem in " ".join(await services.get_service_problems("odd"))


async def test_a_pack_that_lacks_its_grant_is_not_valid(start, write_pack, skills_folder):
    write_pack("web", 'def get():\n    "Fetch."', "execution: {requires_network: true}")
    for granted, valid in (([], False), (["web"], True)):
        runtime = await start(skill_paths=[skills_folder], allow_network=granted)
        assert await FastSkillService(runtime).execution_service.validate_service("web.get") is valid


async def test_an_error_names_the_setting_that_has_overruled_a_limit(start):
    async def wait():
        await asyncio.sleep(5)

    runtime = await start(wait, limits={"*": {"timeout": 0.01}})
    services = FastSkillService(runtime).execution_service
    assert "Raise it with --limit timeout=N" in (await services.execute_service("wait", "wait"))["error"]
    await services.update_service("wait", {"execution_timeout": 0.02})
    assert "Raise it with update_service" in (await services.execute_service("wait", "wait"))["error"]
