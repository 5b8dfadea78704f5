import gc
import os
import textwrap

import pytest

from skillyard import Runtime, SkillsConfig


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The tests import millions of objects that live for good, and the collector would keep walking them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True, scope="session")
def private_state_folder(tmp_path_factory):
    """No test reads or writes the state of the user who runs it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", cache := str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        for name in [
            name for name in os.environ if name.startswith("OTEL_") or name.upper().endswith("_PROXY")
        ]:
            patch.delenv(name)
        patch.delenv("HF_HOME", raising=False)
        patch.delenv("HF_HUB_CACHE", raising=False)
        # The hub's client has read the variables already, and a downloaded model changes every search.
        patch.setattr("huggingface_hub.constants.HF_HUB_CACHE", f"{cache}/huggingface/hub")
        yield


@pytest.fixture
def workspace(tmp_path):
    (folder := tmp_path / "workspace").mkdir()
    return folder


@pytest.fixture
async def runtime(workspace):
    async with Runtime(SkillsConfig(enable_builtin=True, workspace=workspace)) as runtime:
        yield runtime


@pytest.fixture
async def start(workspace):
    """Starts runtimes with the given skills and settings, and closes them after the test."""
    started = []

    async def start(*skills, confirm=None, **settings):
        started.append(
            runtime := Runtime(SkillsConfig(**{"workspace": workspace, **settings}), confirm=confirm)
        )
        await runtime.start()
        for skill in skills:
            runtime.registry.register(skill)
        return runtime

    yield start
    for runtime in started:
        await runtime.close()


@pytest.fixture
def skills_folder(tmp_path):
    (folder := tmp_path / "skills").mkdir()
    return folder


@pytest.fixture
def write_pack(skills_folder):
    """Writes a Python pack into `skills_folder`."""

    def write_pack(name, source, manifest="", files=None):
        folder = skills_folder / name
        head = f"name: {name}\nmodule: tools.py\n"
        everything = {"pack.yaml": head + textwrap.dedent(manifest), "tools.py": source, **(files or {})}
        for path, text in everything.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(textwrap.dedent(text))
        return folder

    return write_pack
