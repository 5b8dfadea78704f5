import asyncio
import shutil
from pathlib import Path

import pytest
from reportlab.pdfgen.canvas import Canvas

from skillyard import Context, Pack, SkillsConfig, skill
from skillyard.fastskill import FastSkillService

KEYS = {"success", "data", "error", "execution_time", "metadata"}
SAMPLE = Path(__file__).parents[2] / "examples" / "sample.pdf"


async def echo(value=None):
    return value


async def fail():
    raise ValueError("no luck")


def operation(name, **parameters):
    return {"skill_id": "demo", "service_name": name, "parameters": parameters}


@pytest.fixture
def demo(service):
    service.runtime.registry.add_pack(Pack("demo"), [echo, fail])


@pytest.fixture
async def bare(workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    service = FastSkillService()
    await service.initialize()
    yield service
    await service.shutdown()


async def test_a_bare_service_extracts_pdf_pages_under_the_skill_id_and_its_alias(bare, workspace):
    canvas = Canvas(path := str(workspace / "document.pdf"))
    for word in ("one", "two", "three", "four"):
        canvas.drawString(72, 700, word)
        canvas.showPage()
    canvas.save()
    pages = {"file_path": path, "page_range": [1, 2, 3]}

    result = await bare.execution_service.execute_service(
        skill_id="text-extractor", service_name="extract_text_from_pdf", parameters=pages
    )
    assert (result.keys(), result["success"], result["error"]) == (KEYS, True, None)
    assert result["data"][:200].split() == ["one", "two", "three"]
    result = await bare.tool_service.execute_tool(
        "pdf_text_extractor", "extract_text_from_pdf", pages | {"preserve_layout": True}
    )
    assert (result["text"].split(), result["pages_processed"]) == (["one", "two", "three"], 3)
    assert (await bare.tool_service.execute_tool("text-extractor", "pdf_text_extractor", pages))["success"]
    found = await bare.execution_service.find_services_by_capability("text_extraction")
    assert "text-extractor.extract_text_from_pdf" in [each["id"] for each in found]


async def test_a_batch_passes_a_document_through_placeholders(bare, workspace):
    async def analyze_sentiment(text: str):
        return {"characters": len(text)}

    async def generate_summary(analysis: dict):
        return f"{analysis['characters']} characters"

    shutil.copy(SAMPLE, workspace / "doc1.pdf")
    bare.runtime.registry.add_pack(Pack("my-text"), [analyze_sentiment])
    bare.runtime.registry.add_pack(Pack("my-data"), [generate_summary])
    steps = [
        ("text-extractor", "extract_text_from_pdf", {"file_path": "doc1.pdf"}),
        ("my-text", "analyze_sentiment", {"text": "extracted_text_placeholder"}),
        ("my-data", "generate_summary", {"analysis": "sentiment_results_placeholder"}),
    ]
    operations = [dict(zip(("skill_id", "service_name", "parameters"), step, strict=True)) for step in steps]
    results = await bare.execution_service.execute_batch(operations)
    assert [(result.keys(), result["success"]) for result in results] == [(KEYS, True)] * 3
    assert results[2]["data"] == f"{len(results[0]['data'])} characters"


async def test_a_failed_operation_skips_only_what_depends_on_it(services, demo):
    results = await services.execute_batch(
        [
            operation("echo", value={"n": 0}) | {"id": "first"},
            operation("fail"),
            operation("echo", value="last_placeholder"),
            operation("echo", value={"$from": "first", "path": "n"}),
        ]
    )
    assert [result["success"] for result in results] == [True, False, False, True]
    assert (results[2]["metadata"], results[3]["data"]) == ({"skipped": True}, 0)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (
            {"skill_id": "demo", "service_name": "echo", "params": {}},
            "Operation 1.*Did you mean 'parameters'",
        ),
        ({"skill_id": "demo"}, "Operation 1.*service_name"),
        ("demo.echo", "Operation 1.*object"),
    ],
)
async def test_a_malformed_operation_stops_the_batch_before_it_starts(service, demo, second, message):
    seen = []
    service.runtime.executor.use(lambda call, next: seen.append(call) or next(call))
    with pytest.raises(ValueError, match=message):
        await service.execution_service.execute_batch([operation("echo"), second])
    assert seen == []


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (("demo", "fail"), "failed: demo.fail raised ValueError: no luck"),
        (("demo", "ecko"), "not_found: There is no skill 'demo.ecko'. Did you mean 'demo.echo'?"),
        (("demo.echo", "fail"), "not_found"),
        ((None, None), "not_found"),
        (("demo", "echo", {"valeu": 1}), "invalid_params: demo.echo has no parameter 'valeu'"),
        (("demo", "echo", [1]), "invalid_params"),
    ],
)
async def test_a_failure_is_a_result_with_every_key(service, demo, arguments, error):
    result = await service.execution_service.execute_service(*arguments)
    assert (result.keys(), result["success"], result["data"]) == (KEYS, False, None)
    assert result["error"].startswith(error)
    assert (await service.tool_service.execute_tool(*arguments))["text"] is None


async def test_execution_time_is_in_seconds(service):
    @skill
    async def nap():
        await asyncio.sleep(0.02)

    service.runtime.registry.register(nap)
    assert 0.01 < (await service.execution_service.execute_service("nap", "nap"))["execution_time"] < 20


async def test_a_tool_result_has_json_as_text_and_metadata_cannot_replace_its_keys(service):
    async def count(context: Context):
        context.metadata |= {"success": False, "text": "other", "rows": 2}
        return [1, 2]

    service.runtime.registry.register(count)
    result = await service.tool_service.execute_tool("count", "count", {})
    assert (result["success"], result["text"], result["rows"], result["data"]) == (True, "[1,2]", 2, [1, 2])


async def test_the_caller_and_the_confirm_callback_reach_the_core(workspace):
    @skill(permissions=["admin"], requires_confirmation=True)
    async def who(context: Context):
        return [context.user_id, context.session_id]

    config = SkillsConfig(workspace=workspace, user_permissions={"ada": ["admin"]})
    async with FastSkillService(config, confirm=lambda call: True) as service:
        service.runtime.registry.register(who)
        services, batch = service.execution_service, [{"skill_id": "who", "service_name": "who"}]
        assert (await services.execute_service("who", "who"))["error"].startswith("permission_denied")
        assert (await service.tool_service.execute_tool("who", "who", {}, "ada", "s"))["data"] == ["ada", "s"]
        assert (await services.execute_batch(batch, "ada", "s"))[0]["data"] == ["ada", "s"]


async def test_a_service_says_when_it_is_not_running_and_can_start_again(workspace):
    service = FastSkillService(SkillsConfig(workspace=workspace))
    for _ in range(2):
        with pytest.raises(RuntimeError, match="initialize"):
            await service.execution_service.get_available_services()
        await asyncio.gather(service.initialize(), service.initialize())
        assert await service.execution_service.get_available_services() == []
        await service.shutdown()
        await service.shutdown()


async def test_a_shared_runtime_outlives_the_service(runtime):
    async with FastSkillService(runtime) as service:
        sum_ = await service.tool_service.execute_tool(
            "math_calculate", "math_calculate", {"expression": "1+1"}
        )
    assert sum_["data"] == 2
    assert (await runtime.executor.execute("math_calculate", {"expression": "2+2"})).unwrap().output == 4
