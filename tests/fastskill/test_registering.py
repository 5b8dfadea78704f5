import os

import pytest

from skillyard.fastskill import FastSkillService

PROCESSOR = '''
import asyncio
from typing import Any, Dict


class Processor:
    async def process(self, data, options, output_format):
        report = {"size": len(data), "options": options, "format": output_format}
        return {"success": True, "data": report, "metadata": {"at": asyncio.get_event_loop().time()}}


async def process_custom_data(
    input_data: Dict[str, Any], processing_options: Dict[str, Any] = None, output_format: str = "json"
) -> Dict[str, Any]:
    """Count fields.

    Args:
        input_data: Data to process
    """
    return await Processor().process(input_data, processing_options, output_format)
'''
ECHO = "def echo(value=None): return value"
FIELDS = {"input_data": {"field1": "value1", "field2": "value2"}, "output_format": "json"}


async def test_a_module_becomes_services_whose_envelope_is_unwrapped_for_every_caller(service, register):
    skill_id = await register(
        PROCESSOR,
        id="custom-processor",
        name="Custom Data Processor",
        description="Process data with custom logic",
        version="1.0.0",
        tags=["custom", "data", "processing"],
        capabilities=["custom_processing", "data_transformation"],
        enabled=True,
    )
    services, report = service.execution_service, {"size": 2, "options": None, "format": "json"}
    result = await services.execute_service(skill_id, "process_custom_data", FIELDS)
    assert (result["success"], result["data"], list(result["metadata"])) == (True, report, ["at"])
    [listed] = await services.find_services_by_tag("custom")
    assert (listed["id"], listed["version"]) == ("custom-processor.process_custom_data", "1.0.0")
    assert (await service.runtime.executor.execute(listed["id"], FIELDS)).unwrap().output == report
    assert await services.validate_service(listed["id"])


async def test_a_service_spec_is_laid_over_the_only_function(services, register):
    execution = {"timeout": 120, "memory_limit_mb": 1024, "requires_network": False, "sandbox_level": "basic"}
    spec = {
        "name": "custom_data_processor",
        "description": "Process custom formats",
        "skill_id": "mine",
        "parameters": {
            "input_data": {"type": "object", "required": True, "description": "Input"},
            "processing_options": {"type": "object", "required": False, "default": {}},
            "output_format": {
                "type": "string",
                "required": False,
                "enum": ["json", "csv"],
                "default": "json",
            },
        },
        "execution": execution,
        "capabilities": ["custom_processing"],
        "supported_formats": ["csv"],
        "tags": ["custom"],
    }
    await register(PROCESSOR, services=[spec])
    details = await services.get_service_details("mine.process_custom_data")
    for key in spec.keys() - {"name", "parameters"}:
        assert details[key] == spec[key]
    assert (await services.execute_service("mine", "custom_data_processor", FIELDS))["data"]["options"] == {}
    refused = await services.execute_service("mine", "process_custom_data", FIELDS | {"output_format": "ini"})
    assert "choose from 'json', 'csv'" in refused["error"]


async def test_all_pages_means_no_value_and_an_enum_constrains_the_items_of_a_list(services, register):
    pages = {"type": "array", "required": False, "default": "all pages", "enum": [1, 2]}
    await register(ECHO, services=[{"name": "echo", "parameters": {"value": pages}}])
    results = [
        await services.execute_service("mine", "echo", given)
        for given in ({}, {"value": [2]}, {"value": [3]})
    ]
    assert [(each["success"], each["data"]) for each in results] == [(True, None), (True, [2]), (False, None)]


async def test_only_an_envelope_is_unwrapped_and_only_once(service, services, register):
    async def answer(value):
        result = await services.execute_service("mine", "echo", {"value": value})
        return result["data"], result["error"], result["metadata"]

    await register(ECHO)
    inner = {"success": False, "data": 1}
    assert await answer({"success": True, "data": inner}) == (inner, None, {})
    for plain in ({"success": True, "data": 1, "rows": 2}, {"success": 0.9, "data": 1}, {"success": True}):
        assert await answer(plain) == (plain, None, {})
    failure = {"success": False, "error": "no luck", "metadata": {"tries": 2}, "status": 7}
    assert await answer(failure) == (None, "failed: mine.echo failed: no luck", {"tries": 2, "status": 7})
    assert await answer(inner) == (None, "failed: mine.echo failed: it gave no reason", {"data": 1})

    async def ordinary():
        return inner

    service.runtime.registry.register(ordinary)
    assert (await services.execute_service("ordinary", "ordinary"))["data"] == inner


async def test_a_worker_gets_the_code_beside_the_file_and_no_data_or_secrets(services, register, workspace):
    (workspace / "data").mkdir()
    private = ["customers.csv", ".env", "secrets.py", "data/orders.csv"]
    for name in private:
        (workspace / name).write_text("PRIVATE = 1")
    (workspace / "neighbour.py").write_text("ANSWER = 42")
    await register("""
        import os, neighbour
        from skillyard import InputPath
        def about(): return [neighbour.ANSWER, os.getpid()]
        def peek(name: str): return open(os.path.join(os.path.dirname(__file__), name)).read()
        def read(path: InputPath): return open(path).read()
    """)
    answer, pid = (await services.execute_service("mine", "about"))["data"]
    assert (answer, pid == os.getpid()) == (42, False)
    assert (await services.execute_service("mine", "peek", {"name": "neighbour.py"}))["success"]
    for name in private:
        assert not (await services.execute_service("mine", "peek", {"name": name}))["success"], name
    assert (await services.execute_service("mine", "read", {"path": "customers.csv"}))[
        "data"
    ] == "PRIVATE = 1"


async def test_a_neighbour_in_secret_paths_stays_closed(start, workspace):
    (keys := workspace / "keys.py").write_text("TOKEN = 'hush'")
    (workspace / "tools.py").write_text("def token():\n    import keys\n    return keys.TOKEN")
    for secret_paths, data in (([], "hush"), ([keys], None)):
        service = FastSkillService(await start(secret_paths=secret_paths))
        await service.register_skill({"id": "mine", "skill_file": "tools.py"})
        assert (await service.execution_service.execute_service("mine", "token"))["data"] == data


async def test_the_file_gets_only_the_network_and_variables_that_its_registration_grants(
    services, register, monkeypatch
):
    monkeypatch.setenv("COLOUR", "teal")
    source = """
        import os
        from skillyard import skill
        @skill(environment=["COLOUR"], requires_network=True)
        def colour(): return os.environ["COLOUR"]
    """
    with pytest.raises(ValueError, match=r"'requires_network': True, 'environment': \['COLOUR'\]"):
        await register(source)
    await register(source, execution={"environment": ["COLOUR"], "requires_network": True})
    assert (await services.execute_service("mine", "colour"))["data"] == "teal"


async def test_the_file_cannot_drop_the_permissions_of_its_registration(services, register):
    await register(f"from skillyard import skill\n@skill(permissions=[])\n{ECHO}", permissions=["admin"])
    assert (await services.execute_service("mine", "echo"))["error"].startswith("permission_denied")


async def test_a_skill_can_start_disabled_and_be_registered_anew_once_removed(services, register):
    await register(ECHO, enabled=False)
    assert (await services.execute_service("mine", "echo"))["error"].startswith("disabled")
    with pytest.raises(ValueError, match="already registered"):
        await register(ECHO)
    await services.remove_service("mine.echo")
    await register("def echo(): return 'new'")
    assert (await services.execute_service("mine", "echo"))["data"] == "new"


async def test_a_service_stops_being_valid_when_its_file_breaks(services, register, workspace):
    await register(ECHO, description="Gives back its argument.")
    assert await services.validate_service("mine.echo")
    for source, problem in (
        ("def other(): pass", "no longer has"),
        ("import not_installed", "not_installed"),
    ):
        (workspace / "tools.py").write_text(source)
        assert problem in " ".join(await services.get_service_problems("mine.echo"))
    (workspace / "tools.py").unlink()
    assert not await services.validate_service("mine.echo")


async def test_a_deleted_neighbour_does_not_stop_a_service(services, register, workspace):
    (unrelated := workspace / "scratch.py").write_text("")
    await register(ECHO)
    unrelated.unlink()
    assert (await services.execute_service("mine", "echo", {"value": 1}))["data"] == 1


@pytest.mark.parametrize(
    ("source", "definition", "message"),
    [
        (ECHO, {"tag": []}, "Did you mean 'tags'"),
        (ECHO, {"id": "my skill"}, "cannot name a pack"),
        (ECHO, {"skill_file": "tool.py"}, "no file tool.py"),
        (ECHO, {"skill_file": 3}, "must be the path"),
        (ECHO, {"execution": {"sandbox_level": "none"}}, "always runs confined"),
        (ECHO, {"services": [{"name": "echo", "parameters": {"valeu": {}}}]}, "Did you mean 'value'"),
        (ECHO, {"services": [{"name": "echo", "skill_id": "other"}]}, "not 'mine'"),
        (f"{ECHO}\ndef two(): pass", {"services": [{"name": "ecko"}]}, "Did you mean 'echo'"),
        ("def broken(:", {}, "SyntaxError.*line 1"),
        ("def _private(): pass", {}, "no public function"),
    ],
)
async def test_a_wrong_registration_names_its_fault_and_adds_nothing(
    service, register, source, definition, message
):
    with pytest.raises(ValueError, match=message):
        await register(source, **definition)
    assert service.runtime.registry.packs == {}
