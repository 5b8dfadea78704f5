"""A `DestinationPath` may name a folder that holds files, and then only adds to it."""

import os

import pytest

SOURCE = """
    import os
    from skillyard import DestinationPath

    def put(to: DestinationPath, names: list[str], link: bool = False, fail: bool = False):
        seen = os.listdir(to)
        for name in names:
            (to / name).symlink_to("/etc/passwd") if link else (to / name).write_text("new")
        if fail:
            raise ValueError("stopped")
        return seen
"""


@pytest.fixture
async def put(start, write_pack, skills_folder, workspace):
    write_pack("files", SOURCE)
    (workspace / "old.txt").write_text("old")
    runtime = await start(skill_paths=[skills_folder])
    return lambda **arguments: runtime.executor.execute("files.put", {"to": ".", **arguments})


async def test_files_are_added_to_a_folder_that_the_skill_never_sees(put, workspace):
    result = (await put(names=["a.txt"])).unwrap()
    assert (result.output, result.metadata["files"]) == ([], [str(workspace / "a.txt")])
    assert sorted(os.listdir(workspace)) == ["a.txt", "old.txt"]


async def test_one_refused_addition_keeps_out_all_of_them(put, workspace):
    refusals = [
        ({"names": ["a.txt", "old.txt"], "overwrite": True}, "invalid_params"),
        ({"names": ["a.txt", "prod.env"]}, "permission_denied"),
        ({"names": ["a.txt", "skillyard.yaml"]}, "permission_denied"),
        ({"names": ["a.txt"], "link": True}, "failed"),
        ({"names": ["a.txt"], "fail": True}, "failed"),
        ({"names": ["a.txt"], "to": ".."}, "permission_denied"),
    ]
    for arguments, code in refusals:
        assert (await put(**arguments)).unwrap_err().code == code
        assert {file.name: file.read_text() for file in workspace.iterdir()} == {"old.txt": "old"}
