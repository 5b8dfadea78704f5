import json

import pytest
import wasmtime

from skillyard import SkillError, SkillNotFoundError
from skillyard.cli import main
from skillyard.toolfs import ToolFS

RAG = {"skill_name": "rag-skill", "skill_version": "1.0.0"}


def operation(path, **fields):
    return {"type": "execute_code_skill", "skill_path": path, **fields}


async def results_of(toolfs, *operations, **caller):
    return (await toolfs.execute({"operations": list(operations)}, **caller))["results"]


async def test_reading_a_path_runs_the_operation_that_its_last_segment_names(toolfs):
    answer = await toolfs.read("/toolfs/rag/skill/search?text=AI%20agents&top_k=3&tags=a&tags=b+c&exact=true")
    result = {"query": "AI agents", "top_k": 3, "tags": ["a", "b c"], "exact": True}
    assert (answer, answer.status) == ({"success": True, "result": result, "metadata": RAG}, 200)


async def test_text_stays_text_for_a_skill_that_declares_it(toolfs):
    assert (await toolfs.read("/toolfs/rag/shout?text=007"))["result"] == "007"
    assert (await results_of(toolfs, operation("/toolfs/rag/shout", query="a")))[0]["content"] == "A"


@pytest.mark.parametrize(
    ("path", "status", "said"),
    [
        ("/toolfs/rag/serch?text=a", 404, "Did you mean 'search'?"),
        ("/toolfs/rag/search?text=a&topk=1", 400, "Did you mean 'top_k'?"),
        ("/toolfs/rag/search?text=a&top_k=many", 400, "'top_k'"),
        ("/toolfs/rag/search?text=a&query=b", 400, "one of the two"),
        ("/toolfs/rag/search?text=%ff", 400, "UTF-8"),
        ("/toolfs/rag/search?text=" + "a" * 2**20, 422, "1 MB"),
        ("/toolfs/rag/wipe", 403, "'admin'"),
        ("/toolfs/echoXYZ", 404, "Nothing is mounted"),
        ("/toolfs/echo/other", 404, "no operation 'other'"),
        ("/toolfs/rag/../echo", 404, "'..'"),
        ("/toolfs/rag/%2e%2e/search?text=a", 404, "'..'"),
        ("/toolfs/rag%2Fsearch?text=a", 404, "escaped slash"),
        ("/toolfs/rag/" + "a/" * 40 + "search", 404, "at most"),
        ("/toolfs/skills/execute", 404, "POST"),
        ("/toolfs", 404, "Nothing is mounted"),
        ("/other/rag", 404, "must start with"),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_a_failed_read_has_an_error_and_a_fitting_status(toolfs, path, status, said):
    answer = await toolfs.read(path)
    assert (answer["success"], answer["result"], answer.status) == (False, None, status)
    assert said in answer["error"]


async def test_the_callers_identity_decides_what_may_run(toolfs):
    assert (await toolfs.read("/toolfs/rag/wipe", user_id="root"))["result"] == "wiped"
    assert (await results_of(toolfs, operation("/toolfs/rag/wipe"), user_id="root"))[0]["success"]
    [claimed] = await results_of(toolfs, operation("/toolfs/rag/wipe", user_id="root"))
    assert "unknown field `user_id`" in claimed["error"]


async def test_an_operation_answers_in_the_standard_shape(toolfs):
    [result] = await results_of(toolfs, operation("/toolfs/rag", query="vectors", skill_data={"top_k": 10}))
    output = {"query": "vectors", "top_k": 10, "tags": None, "exact": False}
    assert json.loads(result.pop("content")) == output
    code = {"name": "rag-skill", "version": "1.0.0", "output": output}
    assert result == {"type": "code", "source": "/toolfs/rag", "metadata": RAG, "success": True, "code": code}


async def test_operations_feed_each_other_and_fail_one_by_one(toolfs):
    results = await results_of(
        toolfs,
        operation("/toolfs/analytics?values=1&values=3", id="stats"),
        operation("/toolfs/absent", id="lost"),
        {"type": "read_file"},
        operation("/toolfs/echo", skill_data={"value": {"$from": "lost"}}),
        operation("/toolfs/echo", skill_data={"value": {"$from": "stats", "path": "mean"}}),
    )
    codes = [result.get("error", "").partition(":")[0] for result in results]
    assert codes == ["", "not_found", "invalid_params", "failed", ""]
    assert results[-1]["code"]["output"] == 2


@pytest.mark.parametrize("body", [None, [], {}, {"operations": {}}, {"operations": [{}] * 1001}])
async def test_a_body_with_no_usable_list_of_operations_is_refused(toolfs, body):
    with pytest.raises(SkillError) as refused:
        await toolfs.execute(body)
    assert refused.value.http_status in (400, 422)


async def test_a_user_can_look_up_only_their_own_calls(toolfs):
    call_id = (await toolfs.read("/toolfs/rag?text=AI", user_id="ada")).call_id
    record = toolfs.call(call_id, "ada")
    assert (record["skill"], record["logs"]) == ("rag-skill.search", "searching for AI\n")
    assert await toolfs.read(f"/toolfs/skills/calls/{call_id}", user_id="ada") == record
    for stranger in ("bob", None):
        with pytest.raises(SkillNotFoundError):
            toolfs.call(call_id, stranger)
    [failed] = await results_of(toolfs, operation("/toolfs/rag/wipe"), user_id="bob")
    assert toolfs.call(failed.call_id, "bob")["error_code"] == "permission_denied"


async def test_the_analytics_example_summarizes_fits_and_groups(toolfs):
    summary = await toolfs.read("/toolfs/analytics?values=2,4,9")
    assert (summary["result"]["median"], summary["metadata"]["skill_version"]) == (4, "2.1.0")
    assert (await toolfs.read("/toolfs/analytics/trend?values=1,3,5"))["result"] == {"slope": 2, "next": 7}
    rows = [{"city": "Oslo", "sold": 2}, {"city": "Rome", "sold": 1}, {"city": "Oslo", "sold": 3}]
    grouped = await toolfs.read("/toolfs/analytics/group?by=city&field=sold", data={"rows": rows})
    assert grouped["result"] == {"Oslo": 5, "Rome": 1}


MIRROR = r"""(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 100) "{\"success\":true,\"result\":")
  (func (export "_start")
    (i32.store (i32.const 0) (i32.const 125)) (i32.store (i32.const 4) (i32.const 4000))
    (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
    (i32.store8 (i32.add (i32.const 125) (i32.load (i32.const 8))) (i32.const 125))
    (i32.store (i32.const 0) (i32.const 100))
    (i32.store (i32.const 4) (i32.add (i32.const 26) (i32.load (i32.const 8))))
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))"""


async def test_a_wasm_pack_of_one_skill_is_given_any_operation_and_its_path(start, skills_folder):
    (pack := skills_folder / "mirror").mkdir()
    (pack / "pack.yaml").write_text("name: mirror\nwasm: skill.wasm\n")
    (pack / "skill.wasm").write_bytes(wasmtime.wat2wasm(MIRROR))
    toolfs = ToolFS(await start(skill_paths=[skills_folder]))
    answer = await toolfs.read(path := "/toolfs/mirror/skill/anything?text=AI")
    assert answer["result"] == {"operation": "anything", "path": path, "data": {"query": "AI"}}
    assert toolfs.call(answer.call_id)["peak_memory_mb"] > 0
    assert toolfs.skills()["skills"][0]["source"] == "wasm"


def test_the_command_line_runs_a_path_and_presents_its_result(capsys, write_pack, skills_folder, workspace):
    source = "def find(query: str, n: int = 1): return {'count': n, 'hits': [{'id': query}]}"
    write_pack("docs", source, "version: 1.2.0")

    def run(*words):
        code = main(["run", *words, "--skills", str(skills_folder), "--workspace", str(workspace)])
        return code, *capsys.readouterr()

    heading = "✓ Skill executed successfully\n\nSkill: docs v1.2.0\nPath: /toolfs/docs/find\n\nResults:\n"
    assert run("/toolfs/docs/find?text=AI", "n=2")[:2] == (0, heading + "- count: 2\n- hits:\n  1. id: AI\n")
    assert json.loads(run("/toolfs/docs", "text=a", "--json")[1])["result"]["count"] == 1
    code, out, err = run("/toolfs/docs/fnid")
    assert (code, out) == (3, "")
    assert "Did you mean 'find'?" in err


async def test_an_error_quotes_text_where_the_skill_takes_no_query_either(start):
    def double(number: int):
        return 2 * number

    answer = await ToolFS(await start(double)).read("/toolfs/double?text=2")
    assert "no parameter 'text'" in answer["error"]
