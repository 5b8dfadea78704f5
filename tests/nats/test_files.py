"""Path arguments, between machines that share no folder."""

import asyncio
import os
import random
from pathlib import Path

import pytest

from skillyard import InPlacePath, InputPath, OutputPath
from skillyard.skills.paths import DestinationPath

COPIER = """
    import shutil
    from skillyard import InputPath, OutputPath

    def copy(source: InputPath, target: OutputPath) -> str:
        "Copy a file or a folder."
        (shutil.copytree if source.is_dir() else shutil.copy2)(source, target)
        return f"{source} to {target}"
"""


def tree(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


async def listing(folder: InputPath) -> list[str]:
    """List a folder."""
    return sorted(tree(folder))


async def test_files_and_folders_go_to_a_confined_skill_and_come_back(
    team, workspace, write_pack, private_temporary_folder
):
    await team.worker(skill_paths=[write_pack("files", COPIER)])
    execute = (await team.caller()).executor.execute
    large = random.Random(0).randbytes(5_000_000)
    write(
        workspace, {"in/large.bin": large, "in/a/Zoë, 1.txt": b"\n[]\n", "in/empty": b"", 'q"x.txt': b"small"}
    )
    write(workspace, {os.fsdecode(b"in/latin-\xe9"): b"odd"})
    (workspace / "in/none").mkdir()
    (workspace / "in/empty").chmod(0o700)
    os.utime(workspace / "in/empty", (1000, 1000))

    result = (await execute("files.copy", {"source": "in", "target": "new/out"})).unwrap()
    assert tree(workspace / "new/out") == tree(workspace / "in")
    status = (workspace / "new/out/empty").stat()
    assert (status.st_mode & 0o777, status.st_mtime) == (0o700, 1000)
    assert result.output == f"{workspace}/in to {workspace}/new/out"
    assert result.metadata["files"] == [f"{workspace}/new/out"]

    small = {"source": 'q"x.txt', "target": "in/empty"}
    assert "already exists" in (await execute("files.copy", small)).unwrap_err().message
    assert (
        (await execute("files.copy", small | {"overwrite": True}))
        .unwrap()
        .output.startswith(f'{workspace}/q"x.txt')
    )
    assert (workspace / "in/empty").read_bytes() == b"small"

    await team.until_nothing_is_stored()
    await team.until(lambda: not list(private_temporary_folder.glob("skillyard-worker-*/tmp*")))
    assert tree(team.far_workspace) == {}


async def test_no_secret_and_nothing_outside_a_folder_is_sent_with_it(team, workspace, tmp_path):
    names = ("note.txt", ".env", "deep/.ssh/key", "live.conf", "vault/key", "../outside.txt")
    write(workspace, dict.fromkeys(names, b"x"))
    links = {
        "alias": "note.txt",
        ".env.live": "live.conf",
        "out": "../outside.txt",
        "key": "deep/.ssh/key",
        "loop": ".",
    }
    for name, target in links.items():
        (workspace / name).symlink_to(target)
    os.mkfifo(workspace / "pipe")
    await team.worker(listing)
    caller = await team.caller(secret_paths=[workspace / "vault"])
    result = (await caller.executor.execute("listing", {"folder": "."})).unwrap()
    assert result.output == ["alias", "deep", "note.txt"]
    assert {f"{workspace}/.env", f"{workspace}/out"} < set(result.metadata["not_sent"])


async def test_a_failed_call_leaves_no_output_and_names_the_callers_path(team, workspace):
    async def fail(target: OutputPath) -> None:
        """Write half."""
        target.write_text("half")
        raise ValueError(f"{target} is bad")

    async def link(target: OutputPath) -> None:
        """Leave a link."""
        target.mkdir()
        (target / "link").symlink_to(team.far_workspace)

    await team.worker(fail, link)
    execute = (await team.caller()).executor.execute
    assert f"{workspace}/out is bad" in (await execute("fail", {"target": "out"})).unwrap_err().message
    assert (
        f"link or a pipe as {workspace}/out/link"
        in (await execute("link", {"target": "out"})).unwrap_err().message
    )
    assert tree(workspace) == {}


async def test_files_are_added_to_a_destination_that_exists(team, workspace):
    async def deliver(place: DestinationPath) -> str:
        """Add a file."""
        (place / "new.txt").write_text("new")
        return str(place / "new.txt")

    write(workspace, {"box/old.txt": b"old"})
    await team.worker(deliver)
    result = (await (await team.caller()).executor.execute("deliver", {"place": "box"})).unwrap()
    assert result.output == f"{workspace}/box/new.txt"
    assert tree(workspace / "box") == {"old.txt": b"old", "new.txt": b"new"}


async def test_a_change_in_place_is_refused(team):
    async def tidy(folder: InPlacePath) -> None:
        """Change a folder."""

    await team.worker(tidy)
    error = (await (await team.caller()).executor.execute("tidy", {"folder": "."})).unwrap_err()
    assert (error.code, "Load its pack here" in error.message) == ("invalid_params", True)


async def test_a_worker_cannot_choose_by_a_default_what_it_is_sent(team):
    async def peek(folder: InputPath = Path(".")) -> None:
        """Read a folder."""

    await team.worker(peek)
    assert (
        "needs the parameter 'folder'"
        in (await (await team.caller()).executor.execute("peek")).unwrap_err().message
    )


@pytest.mark.parametrize("strict_side", ["caller", "worker"])
async def test_each_side_holds_both_directions_to_its_own_size_limit(team, workspace, strict_side):
    async def make(target: OutputPath) -> None:
        """Write 2 MB."""
        target.write_bytes(bytes(2 << 20))

    write(workspace, {"in/large": bytes(2 << 20)})
    nats = {
        "caller": {},
        "worker": {},
        strict_side: {"nats": {"url": team.server.url, "max_transfer_mb": 1.5}},
    }
    await team.worker(listing, make, **nats["worker"])
    execute = (await team.caller(**nats["caller"])).executor.execute
    for outcome in (await execute("listing", {"folder": "in"}), await execute("make", {"target": "out"})):
        assert (outcome.unwrap_err().code, "max_transfer_mb" in outcome.error.message) == (
            "limit_exceeded",
            True,
        )
    assert os.listdir(workspace) == ["in"]


async def test_a_cancelled_upload_leaves_nothing_in_the_store(team, workspace):
    async def has_begun():
        return await team.stored_bytes() > 1 << 20

    await team.worker(listing)
    execute = (await team.caller()).executor.execute
    write(workspace, {"in/large": bytes(2 << 20)})
    (await execute("listing", {"folder": "in"})).unwrap()
    await team.until_nothing_is_stored()
    os.truncate(workspace / "in/large", 2000 << 20)
    calling = asyncio.create_task(execute("listing", {"folder": "in"}))
    await team.until(has_begun)
    calling.cancel()
    await team.until_nothing_is_stored()
    bucket = await (await team.client()).jetstream().object_store("skillyard")
    assert (await bucket.status()).ttl == 1800


async def test_a_worker_refuses_to_keep_callers_files_where_its_scripts_work(team, tmp_path):
    with pytest.raises(ValueError, match="Set TMPDIR to a folder outside the workspace"):
        await team.worker(read_paths=[tmp_path])


async def test_users_who_are_kept_apart_by_the_caller_are_kept_apart_on_the_worker(team, skills_folder):
    (skills_folder / "sh/scripts").mkdir(parents=True)
    (skills_folder / "sh/SKILL.md").write_text("---\nname: sh\ndescription: Run.\n---\nRun scripts/run.sh.")
    (skills_folder / "sh/scripts/run.sh").write_text('eval "$1"')
    await team.worker(skill_paths=[skills_folder])
    caller = await team.caller(user_tokens={"ada": "ada", "bob": "bob"})

    def run(user, command):
        return caller.executor.execute("sh.run", {"args": [command]}, user)

    (await run("ada", "printf mine > note.txt")).unwrap()
    assert (await run("ada", "cat note.txt")).unwrap().output == "mine"
    adas = team.far_workspace / "skillyard-users/ada/note.txt"
    for user in ("bob", None):
        assert (await run(user, f"cat note.txt || cat {adas}")).unwrap_err().code == "failed"
