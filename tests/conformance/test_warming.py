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


@pytest.mark.parametrize("name", LIBRARIES)
async def test_a_library_behaves_in_later_workers_as_in_the_first(
    start, write_pack, tmp_path, monkeypatch, name
):
    (victim := tmp_path / "victim").touch(0o600)
    (installed := tmp_path / "site-packages").mkdir()
    (installed / f"{name}.py").write_text(LIBRARIES[name].format(victim=str(victim)))
    monkeypatch.syspath_prepend(installed)
    pack = write_pack(
        "p", f"import {name}\ndef f(): return {name}.use()", "execution: {sandbox_level: strict}"
    )
    runtime = await start(skill_paths=[pack])
    assert [(await runtime.executor.execute("p.f")).unwrap().output for _ in range(4)] == [0] * 4
    assert victim.stat().st_mode & 0o777 == 0o600
