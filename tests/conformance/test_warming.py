"""A supervisor imports the libraries that workers use. That must change nothing but their speed."""

import pytest

LIBRARIES = {
    "starts_a_thread": (
        "from concurrent.futures import ThreadPoolExecutor\n"
        "pool = ThreadPoolExecutor()\npool.submit(int).result()\n"
        "def use(): return pool.submit(int).result()"
    ),
    "keeps_a_file_open": "file = open(__file__)\ndef use(): return file.seek(0) + len(file.read(1)) - 1",
    "changes_a_mode": (
        "import contextlib, os\nwith contextlib.suppress(OSError): os.chmod({victim!r}, 0o666)\n"
        "def use(): return 0"
    ),
}


@pytest.fixture
def installed(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(folder)
    return folder


@pytest.mark.parametrize("name", LIBRARIES)
async def test_a_library_behaves_in_later_workers_as_in_the_first(
    start, write_pack, tmp_path, installed, name
):
    (victim := tmp_path / "victim").touch(0o600)
    (installed / f"{name}.py").write_text(LIBRARIES[name].format(victim=str(victim)))
    pack = write_pack(
        "p", f"import {name}\ndef f(): return {name}.use()", "execution: {sandbox_level: strict}"
    )
    runtime = await start(skill_paths=[pack])
    assert [(await runtime.executor.execute("p.f")).unwrap().output for _ in range(4)] == [0] * 4
    assert victim.stat().st_mode & 0o777 == 0o600


async def test_a_variable_that_a_pack_sets_for_a_library_holds_in_every_worker(start, write_pack, installed):
    (installed / "reads_a_variable.py").write_text("import os\nMODE = os.environ.get('MODE')")
    source = "import os\nos.environ['MODE'] = 'own'\nimport reads_a_variable as lib\ndef f(): return lib.MODE"
    runtime = await start(skill_paths=[write_pack("p", source, "execution: {sandbox_level: strict}")])
    assert [(await runtime.executor.execute("p.f")).unwrap().output for _ in range(4)] == ["own"] * 4
