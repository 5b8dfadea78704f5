"""Runs the manual. Each page gets an empty folder, and its blocks are taken in order.

- A block with `title="PATH"` is written to that file.
- A `python` block runs as a program. A `text` block right after it is what it must print.
- In a `console` block each `$` line runs, and must print the lines below it. `...` stands for any text.
- A `shell-session` block needs a server or a mount, and runs with the tests of that front.
- Other blocks, such as `sh` for installing, are only shown.
"""

import dataclasses
import doctest
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skillyard import SkillsConfig

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
BLOCK = re.compile(
    r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```\n(?:\n```text\n(.*?)^```)?', re.DOTALL | re.MULTILINE
)


def has_examples(page):
    return any(
        kind in ("python", "console") and not title for kind, title, *_ in BLOCK.findall(page.read_text())
    )


@pytest.mark.timeout(400)
@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_do_what_the_page_says(page, tmp_path, workspace):
    shutil.copytree(PROJECT / "examples", workspace / "examples")
    (home := tmp_path / "home").mkdir()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(*command):
        environment = {**os.environ, "HOME": str(home), "PATH": path, "SKILLYARD_TOKEN": "example"}
        environment["XDG_STATE_HOME"] = str(home / "state")
        merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
        return subprocess.run(command, cwd=workspace, env=environment, text=True, **merged)

    def expect(printed, expected):
        assert doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS), printed

    for kind, title, body, printed in BLOCK.findall(page.read_text()):
        if title:
            (workspace / title).parent.mkdir(parents=True, exist_ok=True)
            (workspace / title).write_text(body)
        elif kind == "python":
            (workspace / "example.py").write_text(body)
            done = run(sys.executable, "example.py")
            assert done.returncode == 0, done.stdout
            expect(done.stdout, printed or "...")
        elif kind == "console":
            for step in re.split(r"^\$ ", body, flags=re.MULTILINE)[1:]:
                command, _, expected = step.partition("\n")
                expect(run("bash", "-c", command).stdout, expected)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_generated_references_are_current():
    current = runpy.run_path(PROJECT / "docs/generate.py")["current"]
    stale = [page.name for page in PAGES if current(page) != page.read_text()]
    assert stale == [], "Run `make docs`."


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_configuration_page_has_every_key():
    documented = re.findall(r"^\| `(\w+)` \|", (PROJECT / "docs/configuration.md").read_text(), re.MULTILINE)
    assert sorted(documented) == sorted(field.name for field in dataclasses.fields(SkillsConfig))
