"""Users of one server are kept apart, and none can starve another."""

import asyncio
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillyard.sandbox.workspaces import folder_name

USERS = {"ada": "ada", "bob": "bob"}
NOTES = '''
from skillyard import InputPath, OutputPath

def write(path: OutputPath, text: str) -> None:
    """Write."""
    path.write_text(text)

def read(path: InputPath) -> str:
    """Read."""
    return path.read_text()
'''


@pytest.fixture
def team(serve, write_pack, skills_folder):
    write_pack("notes", NOTES)
    (skills_folder / "sh/scripts").mkdir(parents=True)
    (skills_folder / "sh/SKILL.md").write_text("---\nname: sh\ndescription: Run.\n---\nRun scripts/run.sh.")
    (skills_folder / "sh/scripts/run.sh").write_text('eval "$1"')

    async def team(**settings):
        client = await serve(skill_paths=[skills_folder], user_tokens=USERS, **settings)

        async def call(token, name, **arguments):
            headers = {"Authorization": f"Bearer {token or client.token}"}
            answer = (await client.post(f"/v1/skills/{name}", json=arguments, headers=headers)).json()
            return answer["output"] if answer["success"] else answer["error"]["code"]

        return call

    return team


@pytest.mark.parametrize("opens_everything", [False, True])
@pytest.mark.parametrize("namespaces", [False, True])
async def test_each_user_has_files_that_no_other_caller_reaches(
    team, workspace, namespaces, opens_everything
):
    (workspace / "old.txt").write_text("from before")
    call = await team(namespaces=namespaces, read_paths=[workspace] * opens_everything)
    for user in USERS:
        await call(user, "notes.write", path="own.txt", text=user)
    assert [await call(user, "notes.read", path="own.txt") for user in USERS] == ["ada", "bob"]
    adas = workspace / "skillyard-users/ada/own.txt"
    for other in ("bob", None):
        assert await call(other, "notes.read", path=str(adas)) == "permission_denied"
        assert await call(other, "sh.run", args=[f"cat {adas}"]) == "failed"
        assert await call(other, "sh.run", args=[f"echo mine > {adas}"]) == "failed"
    assert await call("ada", "sh.run", args=["cat own.txt"]) == adas.read_text() == "ada"
    assert await call(None, "notes.read", path="old.txt") == "from before"
    old = await call("ada", "notes.read", path=str(workspace / "old.txt"))
    assert old == ("from before" if opens_everything else "permission_denied")


async def test_users_files_stay_out_of_the_workspaces_repository(team, workspace):
    subprocess.run(["git", "init", "--quiet"], cwd=workspace, check=True)
    await (await team())("ada", "notes.write", path="own.txt", text="mine")
    assert (workspace / "skillyard-users/ada/own.txt").exists()
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=workspace) == b""


async def test_a_team_can_share_one_workspace(team, workspace):
    call = await team(shared_workspace=True)
    await call("ada", "notes.write", path="plan.txt", text="ours")
    assert await call("bob", "notes.read", path="plan.txt") == "ours"
    assert [path.name for path in workspace.iterdir()] == ["plan.txt"]


async def test_a_link_in_place_of_a_users_folder_is_refused(team, workspace):
    (workspace / "skillyard-users/bob").mkdir(parents=True)
    (workspace / "skillyard-users/ada").symlink_to("bob")
    assert await (await team())("ada", "notes.write", path="x.txt", text="") == "unavailable"


@given(st.lists(st.text(min_size=1), min_size=2, max_size=2, unique=True))
def test_any_two_users_get_two_plain_folders(users):
    names = [folder_name(user) for user in users]
    assert names[0].casefold() != names[1].casefold()
    assert all("/" not in name and name[0] != "." and len(name) < 100 for name in names)


async def test_one_users_slow_calls_leave_a_slot_for_another(serve, hold, add):
    client = await serve(hold, add, user_tokens=USERS)
    ada, bob = ({"Authorization": f"Bearer {user}"} for user in USERS)
    held = [asyncio.create_task(client.post("/v1/skills/hold", headers=ada)) for _ in range(12)]
    for _ in range(8):
        await hold.started.get()
    assert (await client.post("/v1/skills/add", json={"a": 1, "b": 1}, headers=bob)).json()["output"] == 2
    hold.release.set()
    assert [answer.status_code for answer in await asyncio.gather(*held)] == [200] * 12


async def test_one_users_slow_calls_leave_a_worker_for_another(serve, write_pack):
    source = (
        "import time\nfrom skillyard import Context\n\ndef sleep(seconds: int, context: Context) -> int:\n"
    )
    pack = write_pack("naps", source + "    context.progress(0)\n    time.sleep(seconds)\n    return seconds")
    execute = (await serve(skill_paths=[pack], user_tokens=USERS, max_workers=1)).runtime.executor.execute
    asleep = asyncio.Event()
    long = asyncio.create_task(
        execute("naps.sleep", {"seconds": 99}, "ada", on_progress=lambda _: asleep.set())
    )
    await asleep.wait()
    assert (await execute("naps.sleep", {"seconds": 0}, "bob")).unwrap().output == 0
    assert not long.done()
    long.cancel()
    await asyncio.wait([long])


async def test_what_a_user_uploads_becomes_no_skill_and_fills_no_other_callers_quota(serve, workspace):
    client = await serve(skill_paths=[workspace], user_tokens=USERS, workspace_quota_mb=3)
    files = {"plan/SKILL.md": b"---\nname: plan\ndescription: Private.\n---\nText.", "data": bytes(2_000_000)}
    for name, content in files.items():
        answer = await client.put(
            f"/v1/files/{name}", content=content, headers={"Authorization": "Bearer ada"}
        )
        assert answer.status_code == 201
    await client.runtime.reload()
    assert not client.runtime.registry.packs
    refused = await client.delete("/v1/files/skillyard-users")
    assert (refused.status_code, "/ada" in refused.text) == (403, False)
    assert (await client.put("/v1/files/data", content=files["data"])).status_code == 201


async def test_a_runtime_without_the_tokens_leaves_the_users_folders_closed(start, write_pack, workspace):
    (adas := workspace / "skillyard-users/ada").mkdir(parents=True)
    (adas / "own.txt").write_text("ada")
    runtime = await start(skill_paths=[write_pack("notes", NOTES)])
    outcome = await runtime.executor.execute("notes.read", {"path": str(adas / "own.txt")})
    assert outcome.unwrap_err().code == "permission_denied"
