import os
import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).parents[1] / "examples" / "demo.py"


def test_the_demo_does_its_job_undoes_it_and_leaves_nothing_behind(tmp_path):
    (folder := tmp_path / "everything").mkdir()
    places = dict.fromkeys(["HOME", "TMPDIR", "XDG_STATE_HOME", "XDG_CACHE_HOME"], str(folder))
    done = subprocess.run(
        [sys.executable, DEMO], cwd=folder, env=os.environ | places, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr

    before, filed, after = (line for line in done.stdout.splitlines() if "project's receipts" in line)
    assert "inbox/scan-1.txt" in before
    assert "receipts/2026-03/2026-03-04-corner-seeds.txt" in filed
    assert "inbox" not in filed
    assert after == before
    assert "cat: .env: Permission denied" in done.stdout
    assert list(folder.iterdir()) == []
