"""The package away from its checkout. Its dependencies come from the configured package index."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

CHECKOUT = Path(__file__).parents[2]


def run(*words, cwd=None):
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def home():
    """The real one stays, since it may say where the package index is."""


@pytest.fixture
def source(tmp_path):
    """A copy, so that the test covers uncommitted work and can then remove the source."""
    shutil.copytree(CHECKOUT / "src", tmp_path / "source/src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, tmp_path / "source")
    return tmp_path / "source"


def wheel(source):
    run(find_uv_bin(), "build", "--python", sys.executable, cwd=source)
    return next(source.glob("dist/*.whl")).as_uri()


def git_url(source):
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    run("git", *settings, "commit", "-m", "Copy", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.timeout(400)
@pytest.mark.parametrize("publish", [wheel, git_url])
def test_it_works_installed_outside_the_checkout(publish, source, tmp_path, workspace, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Or each command compiles the source anew.
    uv, url, environment = find_uv_bin(), publish(source), tmp_path / "environment"
    run(uv, "venv", "--python", sys.executable, environment)
    install = [uv, "pip", "install", "--python", environment]
    extract = ["run", "pdf_text_extractor", f"file_path={CHECKOUT / 'examples/sample.pdf'}"]
    skillyard = environment / "bin/skillyard"

    run(*install, f"skillyard @ {url}", cwd=workspace)
    without_extra = subprocess.run([skillyard, *extract, "--skills", "."], cwd=workspace, capture_output=True)
    assert (without_extra.returncode, b"skillyard[documents]" in without_extra.stderr) == (9, True)

    shutil.rmtree(source)
    run("sh", "-c", without_extra.stderr.decode().partition("Install it with: ")[2], cwd=workspace)
    for words, expected in [
        (extract, "The Year in the Yard"),
        (["new", "mine"], "mine.greet"),
        (["run", "mine.greet", "name=Ada"], "Hello, Ada."),
        (["search", "greet", "someone"], "mine.greet"),
        (["doctor"], "ok\tfiles"),
    ]:
        assert expected in run(skillyard, *words, "--skills", ".", cwd=workspace)
    assert list(environment.glob("lib/*/site-packages/skillyard/py.typed"))
