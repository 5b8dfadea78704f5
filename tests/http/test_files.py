"""Uploads, downloads and deletions."""

import asyncio
import json
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import httpx2
import pytest

from skillyard.servers.http import HttpApp

ADA, BOB = ({"Authorization": f"Bearer {user}"} for user in ("ada", "bob"))


def tree(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


async def in_pieces(*pieces):
    for piece in pieces:
        yield piece


async def test_a_file_larger_than_a_request_comes_back_whole_and_never_as_a_page(serve):
    client, content = await serve(max_request_mb=0.1), b"<script>alert(1)</script>" + os.urandom(3_000_000)
    address = "/v1/files/" + quote('~new/Über "uns"\n.html')
    sent = await client.put(address, content=in_pieces(content[:10], content[10:]))
    assert (sent.status_code, sent.json()["size"]) == (201, len(content))
    got = await client.get(address)
    assert got.content == content
    assert got.headers["Content-Type"] == "application/octet-stream"
    assert got.headers["Content-Disposition"] == "attachment; filename*=utf-8''%C3%9Cber%20%22uns%22%0A.html"
    assert (got.headers["X-Content-Type-Options"], got.headers["Content-Security-Policy"][:8]) == (
        "nosniff",
        "sandbox;",
    )
    assert (await client.get(address, headers={"Range": "bytes=1-6"})).content == b"script"
    [entry] = (await client.get("/v1/files/~new")).json()["entries"]
    assert (entry["name"], entry["kind"], entry["size"]) == ('Über "uns"\n.html', "file", len(content))


async def test_uploads_and_deletions_are_changes_that_only_their_user_can_undo(serve, workspace, tmp_path):
    client = await serve(user_tokens={"ada": "ada", "bob": "bob"}, audit_dir=tmp_path / "audit")
    await client.put("/v1/files/notes/plan.txt", content=b"first\n", headers=ADA)
    assert (await client.get("/v1/files/notes/plan.txt", headers=BOB)).status_code == 404
    assert (await client.get("/v1/files", headers=BOB)).json()["entries"] == []
    assert (await client.get("/v1/files")).json()["entries"] == []
    kept = await client.put("/v1/files/notes/plan.txt", content=b"no", headers=ADA | {"If-None-Match": "*"})
    assert kept.status_code == 412
    before = tree(workspace)
    replaced = (await client.put("/v1/files/notes/plan.txt", content=b"second\n", headers=ADA)).json()
    assert replaced["changes"] == [{"path": "notes/plan.txt", "kind": "changed"}]
    assert (
        "-first\n+second"
        in (await client.get(f"/v1/changes/{replaced['change_id']}", headers=ADA)).json()["diff"]
    )
    deleted = (await client.delete("/v1/files/notes", headers=ADA)).json()
    assert (await client.get("/v1/files/", headers=ADA)).json()["entries"] == []
    for change in (deleted, replaced):
        undo = f"/v1/changes/{change['change_id']}/undo"
        assert [(await client.post(undo, headers=user)).status_code for user in (BOB, ADA)] == [404, 200]
    assert tree(workspace) == before
    assert len((await client.get("/v1/changes", headers=ADA)).json()["changes"]) == 5
    records = map(json.loads, (tmp_path / "audit/calls-000001.jsonl").read_text().splitlines())
    assert ("ada", "(delete)") in [(each["user"], each["skill"]) for each in records if "change_id" in each]


@pytest.mark.parametrize(
    ("method", "name", "status"),
    [
        *[(method, name, 403) for method in ("GET", "PUT", "DELETE") for name in (".env", "app/id_rsa")],
        *[(method, "%2e%2e/outside.txt", 403) for method in ("GET", "PUT", "DELETE")],
        *[(method, "leak", 403) for method in ("GET", "PUT")],
        ("GET", "/etc/passwd", 403),
        ("PUT", ".git/hooks/pre-commit", 403),
        ("PUT", "AGENTS.md", 403),
        ("DELETE", "app", 403),
        ("DELETE", "", 400),
        ("PUT", "app", 400),
        ("PUT", "app/main.py/below", 400),
        ("PUT", "x" * 300, 400),
        ("PUT", "a%00b", 400),
        ("GET", "pipe", 404),
        ("DELETE", "nothing", 404),
    ],
)
async def test_the_path_rules_of_skills_hold_and_a_refusal_changes_nothing(
    serve, workspace, method, name, status
):
    (workspace / "app").mkdir()
    for file in (".env", "app/id_rsa", "app/main.py", "../outside.txt"):
        (workspace / file).write_text("private")
    (workspace / "leak").symlink_to("../outside.txt")
    os.mkfifo(workspace / "pipe")
    client, before = await serve(), tree(workspace.parent)
    answer = await client.request(method, f"/v1/files/{name}", content=b"new" * (method == "PUT"))
    assert (answer.status_code, "private" in answer.text) == (status, False)
    assert tree(workspace.parent) == before
    assert [entry["name"] for entry in (await client.get("/v1/files/")).json()["entries"]] == [
        "app",
        "leak",
        "pipe",
    ]


async def test_deleting_a_link_leaves_its_target(serve, workspace):
    (workspace / "data").mkdir()
    (workspace / "data/kept.txt").touch()
    (workspace / "link").symlink_to("data")
    assert (await (await serve()).delete("/v1/files/link")).is_success
    assert tree(workspace) == {"data": False, "data/kept.txt": b""}


async def test_an_upload_past_the_quota_is_refused_until_there_is_room(serve, workspace):
    client, content = await serve(workspace_quota_mb=3), bytes(2_000_000)
    assert (await client.put("/v1/files/a", content=content)).status_code == 201
    for body in (content, in_pieces(content)):
        refused = await client.put("/v1/files/b", content=body)
        assert (refused.status_code, "workspace_quota_mb" in refused.text) == (413, True)
    assert list(tree(workspace)) == ["a"]
    assert (await client.delete("/v1/files/a")).is_success
    assert (await client.put("/v1/files/b", content=content)).status_code == 201


@pytest.mark.parametrize("stalls", [False, True])
async def test_an_upload_that_is_cut_leaves_the_old_file_and_nothing_else(serve, workspace, stalls):
    (workspace / "a").write_bytes(b"old")
    client = await serve(upload_timeout_seconds=1 if stalls else 60)
    reader, writer = await client.open("PUT /v1/files/a", "Content-Length: 9000000", body=bytes(2_000_000))

    def is_arriving():
        with suppress(FileNotFoundError):  # A descriptor was closed just now.
            return any(f"{workspace}/" in os.path.realpath(held) for held in Path("/proc/self/fd").iterdir())

    async with asyncio.timeout(30):
        if stalls:
            assert b" 408 " in await reader.readline()
        else:
            while not is_arriving():
                await asyncio.sleep(0.005)
            assert os.listdir(workspace) == ["a"]  # No call can read a part of it.
        writer.close()
        while is_arriving():
            await asyncio.sleep(0.02)
    assert tree(workspace) == {"a": b"old"}


async def test_an_upload_arrives_where_files_must_have_names(serve, workspace, monkeypatch):
    monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)  # The kernel refuses that, as NFS does the other.
    assert (await (await serve()).put("/v1/files/new/a", content=b"whole")).status_code == 201
    assert tree(workspace) == {"new": False, "new/a": b"whole"}


async def test_a_program_that_names_no_workspace_does_not_serve_its_own_folder(start, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    transport = httpx2.ASGITransport(HttpApp(await start(workspace=None), token="ada"))
    async with httpx2.AsyncClient(transport=transport, base_url="http://localhost", headers=ADA) as client:
        assert (await client.put("/v1/files/app.py", content=b"")).status_code == 403


async def test_a_refused_request_is_among_its_users_recent_calls_but_a_strangers_is_not(serve, add):
    client = await serve(add)
    await client.post("/v1/streams/add", content="{broken")
    await client.post("/v1/skills/add", headers={"Authorization": "Bearer wrong"})
    [refused] = (await client.get("/v1/calls")).json()["calls"]
    assert (refused["call_id"], refused["skill"], refused["error_code"]) == (0, "add", "invalid_params")


async def test_a_form_is_not_stored_as_if_it_were_the_file(serve, workspace):
    refused = await (await serve()).put("/v1/files/a.csv", files={"file": ("a.csv", b"1,2")})
    assert (refused.status_code, "curl -T" in refused.text, tree(workspace)) == (400, True, {})
