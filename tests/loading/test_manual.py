import re
import subprocess
import sys
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs/skill-folders.md"


def test_the_example_in_the_manual_runs(tmp_path):
    for name, text in re.findall(
        r"^`(\S+)`:\n\n```\w+\n(.*?)^```", MANUAL.read_text(), re.DOTALL | re.MULTILINE
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert subprocess.check_output([sys.executable, "agent.py"], cwd=tmp_path).strip() == b"Hello, Ada!"
