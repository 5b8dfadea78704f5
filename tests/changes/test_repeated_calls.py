"""A call that repeats finds a worker waiting, whose walls must still fit the workspace."""

import shutil

import pytest


@pytest.mark.parametrize("namespaces", [True, False])
async def test_a_waiting_worker_follows_a_workspace_that_is_made_anew(begin, workspace, namespaces):
    runtime = await begin(namespaces=namespaces)
    for number in range(4):
        (await runtime.sh(f"echo {number} > new-{number}")).unwrap()
        assert [path.read_text() for path in workspace.iterdir()] == [f"{number}\n"]
        shutil.rmtree(workspace)
        workspace.mkdir()


@pytest.mark.parametrize("namespaces", [True, False])
async def test_a_waiting_worker_reads_new_files_and_no_replaced_secret(begin, workspace, namespaces):
    runtime = await begin(namespaces=namespaces)
    (workspace / ".env").write_text("secret")
    for number in range(5):
        (workspace / f"new-{number}").write_text(f"text {number}")
        if number == 3:
            (workspace / "draft").write_text("secret")
            (workspace / "draft").replace(workspace / ".env")
        assert (await runtime.sh(f"cat .env new-{number}; true")).unwrap().output == f"text {number}"
