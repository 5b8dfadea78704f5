"""Runs the manual, block by block. The README and its guides share one folder, as for a user who follows them
in order. Every other page gets a folder of its own.

- A block with `title="PATH"` is written to that file.
- A `python` block runs as a program. A `text` block right after it is what it must print.
- In a `console` block each `$` line runs, and must print the lines below it. `...` stands for any text.
- A `shell-session` block needs a server or a mount, and runs with the tests of that front.
- Other blocks, such as `sh` for installing, are only shown.
"""

import dataclasses
import doctest
import functools
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skillyard import SkillsConfig
from skillyard.skills.builtin_settings import builtin_properties

PROJECT = Path(__file__).resolve().parents[1]
GENERATOR = runpy.run_path(str(PROJECT / "docs/generate.py"))
PAGES = [*(PROJECT / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")), *GENERATOR["PAGES"]]
BLOCK = re.compile(
    r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```\n(?:\n```text\n(.*?)^```)?', re.DOTALL | re.MULTILINE
)


def name_of(page):
    return page.relative_to(PROJECT).as_posix().removeprefix("src/skillyard/")


def has_examples(page):
    return any(
        kind in ("python", "console") and not title for kind, title, *_ in BLOCK.findall(page.read_text())
    )


def walks():
    """The lists of pages that run in one folder."""
    readme = PROJECT / "README.md"
    guides = [
        readme,
        *(
            PROJECT / path
            for path in re.findall(r"^\| \[.*?\]\((docs/[\w-]+\.md)", readme.read_text(), re.MULTILINE)
        ),
    ]
    others = [page for page in PAGES if page not in guides and has_examples(page)]
    return [pytest.param(guides, id="guides"), *(pytest.param([page], id=name_of(page)) for page in others)]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("pages", walks())
def test_the_examples_do_what_the_pages_say(pages, tmp_path, workspace):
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

    for kind, title, body, printed in BLOCK.findall("".join(page.read_text() for page in pages)):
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


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links_of(page):
    """Each link within the project, as a file and an anchor."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


@functools.cache
def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_a_file_and_a_heading():
    broken = [
        f"{name_of(page)}: {os.path.relpath(file, PROJECT)}#{anchor}"
        for page in PAGES
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert not broken, "\n".join(broken)


def test_the_code_names_only_pages_that_exist():
    sources = [*PROJECT.glob("src/**/*.py"), *PROJECT.glob("benchmarks/*.py")]
    named = {path for source in sources for path in re.findall(r"docs/[\w/-]+\.md", source.read_text())}
    assert [path for path in named if not (PROJECT / path).exists()] == []


def test_the_pages_name_only_files_that_exist():
    pages = [page for page in PAGES if page.name != "CHANGELOG.md"]
    named = {
        path
        for page in pages
        for path in re.findall(r"[` ]((?:src|tests|benchmarks|examples|docs)/[\w/.-]*\w)", prose_of(page))
    }
    modules = re.findall(r"`(\w+/[\w/]+\.py)`", (PROJECT / "docs/architecture.md").read_text())
    named |= {f"src/skillyard/{module}" for module in modules}
    assert sorted(path for path in named if not (PROJECT / path).exists()) == []


def test_the_generated_references_are_current():
    stale = [name_of(page) for page in PAGES if GENERATOR["current"](page) != page.read_text()]
    assert stale == [], "Run `make docs`."


def test_the_readme_or_an_index_lists_every_page():
    indexes = [PROJECT / "README.md", PROJECT / "docs/built-in-skills.md"]
    listed = {file for index in indexes for file, _ in links_of(index)}
    assert [name_of(page) for page in PAGES[1:] if page not in listed] == []


def test_every_built_in_pack_has_its_notes():
    packs = PROJECT.glob("src/skillyard/catalog/*/pack.yaml")
    assert [pack.parent.name for pack in packs if not pack.with_name("README.md").exists()] == []


def test_the_configuration_page_has_every_key():
    page = (PROJECT / "docs/reference/configuration.md").read_text()
    keys = [*(field.name for field in dataclasses.fields(SkillsConfig)), *builtin_properties()]
    generated = "".join(part[0] for part in GENERATOR["PART"].finditer(page))
    assert set(re.findall(r"^\| `(\w+)` \|", generated, re.MULTILINE)) == set(keys)
