"""The official filesystem server, confined. It is installed from npm, so this runs only when it is named:

pytest tests/mcp_servers/filesystem/official.py
"""

import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.mark.timeout(400)
async def test_the_official_filesystem_server_reaches_only_its_grants(start, workspace, tmp_path):
    shutil.copytree(Path(__file__).parent, installed := tmp_path / "installed")
    npm = ["npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(npm, cwd=installed, check=True, capture_output=True)
    for name in ("shared", "closed"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text(name)
    (workspace / ".env").write_text("secret")
    entry = {
        "command": str(installed / "node_modules" / ".bin" / "mcp-server-filesystem"),
        "args": [str(tmp_path)],
        "read_paths": [str(tmp_path / "shared")],
        "start_timeout": 60,
    }
    runtime = await start(mcp_servers={"files": entry})

    def call(tool, path, **more):
        return runtime.executor.execute(f"files.{tool}", {"path": str(path), **more})

    assert (await call("read_text_file", tmp_path / "shared" / "a.txt")).unwrap().output == {
        "content": "shared"
    }
    for path in (tmp_path / "closed" / "a.txt", workspace / ".env"):
        assert (await call("read_text_file", path)).is_err()
    assert (await call("write_file", tmp_path / "shared" / "a.txt", content="x")).is_err()
    for text in ("one", "two"):
        (await call("write_file", workspace / "new.txt", content=text)).unwrap()
    runtime.changes.undo()
    assert (workspace / "new.txt").read_text() == "one"
