import json

import pytest
from fastapi import FastAPI
from httpx2 import ASGITransport, AsyncClient
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse

from skillyard import Context, Pack, skill
from skillyard.servers.http import HttpApp


async def echo(query: str = "", tags: list[int] | None = None) -> dict:
    """Repeat the arguments."""
    return {"query": query, "tags": tags}


@skill(requires_confirmation=True)
async def erase() -> str:
    """Erase everything."""
    return "erased"


def names(response):
    return [found["name"] for found in response.json()["skills"]]


async def test_a_call_answers_with_the_envelope(serve, add):
    answer = (await (await serve(add)).post("/v1/skills/add", json={"a": 1, "b": 2})).json()
    assert answer.pop("duration_ms") >= 0
    assert answer == {"success": True, "output": 3, "error": None, "metadata": {}, "cached": False}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
async def test_a_body_is_read_however_its_file_was_saved(serve, encoding):
    body = '{"query": "Zoë"}\r\n'.encode(encoding)
    assert (await (await serve(echo)).post("/v1/skills/echo", content=body)).json()["output"][
        "query"
    ] == "Zoë"


async def test_no_body_means_no_arguments_and_a_bad_one_is_explained(serve):
    client = await serve(echo)
    assert (await client.post("/v1/skills/echo")).json()["success"]
    for body, words in [
        (b"a=1", "not valid JSON"),
        (b'{"query": "\xe9"}', "not valid JSON"),
        (b"[1]", "object"),
    ]:
        refused = await client.post("/v1/skills/echo", content=body)
        assert refused.status_code == 400
        assert words in refused.json()["error"]["message"]


async def test_a_query_on_a_post_is_refused_and_not_dropped(serve, add):
    refused = await (await serve(add)).post("/v1/skills/add?dry_run=true", json={"a": 1, "b": 2})
    assert (refused.status_code, add.runs) == (400, 0)


async def test_metadata_that_is_not_json_is_the_skills_failure_and_not_the_servers(serve):
    async def odd(context: Context) -> None:
        """Leave an object behind."""
        context.metadata["thing"] = object()

    client = await serve(odd)
    for answer in (await client.post("/v1/skills/odd"), await client.get("/toolfs/odd")):
        assert answer.status_code == 422
        assert "not JSON" in answer.text


async def test_pages_cover_each_skill_once(serve, add):
    client = await serve(*(skill(name=f"add{number}")(add) for number in reversed(range(5))))
    pages, offset = [], 0
    while offset is not None:
        page = await client.get("/v1/skills", params={"limit": 2, "offset": offset})
        pages.append(names(page))
        offset = page.json()["next_offset"]
    assert pages == [["add0", "add1"], ["add2", "add3"], ["add4"]]


async def test_search_ranks_and_each_filter_narrows(serve, add):
    marked = skill(tags=["t"], capabilities=["c"], category="k", requires_network=True, timeout_seconds=2)
    client = await serve(add, marked(echo))
    assert names(await client.get("/v1/skills?q=two+integers")) == ["add"]
    for query in (
        "tag=t",
        "capability=c",
        "category=k",
        "requires_network=true",
        "max_timeout=5",
        "q=repeat&tag=t",
    ):
        assert names(await client.get(f"/v1/skills?{query}")) == ["echo"]
    assert "Did you mean 'limit'?" in (await client.get("/v1/skills?limt=1")).text
    for query in ("limit=0", "offset=x", "tag=a&tag=b"):
        assert (await client.get(f"/v1/skills?{query}")).status_code == 400


async def test_a_definition_is_shown_by_name(serve, add):
    client = await serve(add)
    assert (await client.get("/v1/skills/add")).json()["parameters_schema"]["required"] == ["a", "b"]
    assert "Did you mean 'add'?" in (await client.get("/v1/skills/ad")).json()["error"]["message"]


async def test_a_calls_log_and_memory_are_found_by_its_id_and_by_its_user_alone(serve, write_pack):
    pack = write_pack("noisy", "def talk() -> None:\n    'Talk.'\n    print('a line')")
    client = await serve(skill_paths=[pack], user_tokens={"ada": "her-token"})
    call_id = (await client.post("/v1/skills/noisy.talk")).headers["Skillyard-Call-Id"]
    for route in ("/v1/calls/", "/toolfs/skills/calls/"):
        record = (await client.get(route + call_id)).json()
        assert (record["skill"], record["logs"]) == ("noisy.talk", "a line\n")
        assert record["peak_memory_mb"] > 0
        another = await client.get(route + call_id, headers={"Authorization": "Bearer her-token"})
        assert another.status_code == 404


async def test_toolfs_lists_reads_and_executes(serve):
    client = await serve()
    client.runtime.registry.add_pack(Pack("rag-skill", "1.0.0", mount_path="/toolfs/rag"), [echo])
    mount = {"name": "rag-skill", "version": "1.0.0", "mount_path": "/toolfs/rag", "source": "injected"}
    assert (await client.get("/toolfs/skills")).json() == {"skills": [mount]}
    read = await client.get("/toolfs/rag/skill/ech%6F?text=AI%20%26%20Zo%C3%AB&tags=1&tags=2")
    assert read.headers["Cache-Control"] == "no-store"
    assert read.json() == {
        "success": True,
        "result": {"query": "AI & Zoë", "tags": [1, 2]},
        "metadata": {"skill_name": "rag-skill", "skill_version": "1.0.0"},
    }
    steps = [{"type": "execute_code_skill", "skill_path": path} for path in ("/toolfs/rag", "/toolfs/ragXYZ")]
    executed = await client.post("/toolfs/skills/execute", json={"operations": steps})
    assert executed.status_code == 200
    assert [result["success"] for result in executed.json()["results"]] == [True, False]
    assert json.loads(executed.json()["results"][0]["content"]) == {"query": "", "tags": None}
    for path in ("/toolfs/rag%2Fecho", "/toolfs/rag/%2e%2e/rag", "/toolfs/rag%3Ftext=a"):
        assert (await client.get(path)).status_code == 404


async def test_head_runs_nothing_and_wrong_routes_are_explained_in_their_own_shape(serve, add):
    client = await serve(add)
    head = await client.head("/toolfs/add?a=1&b=2")
    assert (head.status_code, head.headers["Allow"], add.runs) == (405, "GET", 0)
    assert (await client.head("/v1/skills/add")).status_code == 200
    assert (await client.get("/v2")).json()["error"]["code"] == "not_found"
    assert (
        (await client.post("/toolfs/skills/execute", content="{"))
        .json()["error"]
        .startswith("invalid_params")
    )


async def test_a_header_confirms_the_skills_that_it_names_and_no_other(serve):
    @skill(requires_confirmation=True)
    async def tidy(context: Context) -> str:
        """Call another."""
        return await context.call("erase")

    client = await serve(erase, tidy)
    for method, path in [("POST", "/v1/skills/tidy"), ("GET", "/toolfs/tidy")]:
        for written, missing in [("", "tidy"), ("true", "tidy"), ("tidy", "erase")]:
            asked = await client.request(method, path, headers={"Skillyard-Confirm": written})
            assert asked.status_code == 428
            assert f"Skillyard-Confirm: {missing}" in asked.text
        assert (
            "erased"
            in (await client.request(method, path, headers={"Skillyard-Confirm": "tidy, erase"})).text
        )


async def test_a_header_cannot_overrule_the_hosts_own_confirmation(serve):
    client = await serve(erase, confirm=lambda call: False)
    assert (await client.post("/v1/skills/erase", headers={"Skillyard-Confirm": "erase"})).status_code == 403


@pytest.mark.parametrize(("framework", "prefix"), [(Starlette, "/v1"), (FastAPI, "/a/b c"), (Starlette, "")])
async def test_the_app_mounts_under_any_prefix_and_stays_closed(start, add, framework, prefix):
    (host := framework()).mount(prefix, HttpApp(await start(add), token="secret"))
    async with AsyncClient(transport=ASGITransport(host), base_url=f"http://localhost{prefix}") as client:
        assert (await client.get("/toolfs/add?a=1&b=2")).status_code == 401
        client.headers["Authorization"] = "Bearer secret"
        assert (await client.get("/toolfs/add?a=1&b=2")).json()["result"] == 3
        assert (await client.post("/v1/skills/add", json={"a": 1, "b": 2})).json()["output"] == 3
        assert (await client.get("/openapi.json")).json()["servers"] == [
            {"url": prefix.replace(" ", "%20") or "/"}
        ]


async def test_an_added_route_is_behind_the_same_tokens_and_limits(serve):
    async def greet(request):
        return PlainTextResponse(f"{request.user_id} {request.json()}")

    client = await serve(user_tokens={"ada": "her-token"}, max_request_mb=0.001)
    client.app.add_route("/greet", ["POST"], greet)
    assert (
        await client.post("/greet", json=1, headers={"Authorization": "Bearer her-token"})
    ).text == "ada 1"
    assert (await client.post("/greet", json=1, headers={"Authorization": "Bearer other"})).status_code == 401
    assert (await client.post("/greet", json="x" * 2000)).status_code == 413
