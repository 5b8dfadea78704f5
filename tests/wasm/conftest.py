import json

import pytest
from wasm.building import zig_guests
from wasmtime import wat2wasm


@pytest.fixture(scope="session")
def zig(tmp_path_factory):
    return {name: path.read_bytes() for name, path in zig_guests(tmp_path_factory).items()}


@pytest.fixture(params=["command", "execute"])
def guest(request, zig):
    return zig[request.param]


@pytest.fixture
def load(start, skills_folder):
    """Starts a runtime with one pack, `pack`, whose code is WASM or its text format."""

    async def load(code, config=(), **manifest):
        (folder := skills_folder / "pack").mkdir(exist_ok=True)
        (folder / "skill.wasm").write_bytes(wat2wasm(code) if isinstance(code, str) else code)
        (folder / "pack.yaml").write_text(json.dumps({"name": "pack", "wasm": "skill.wasm", **manifest}))
        return await start(skill_paths=[skills_folder], **dict(config))

    return load
