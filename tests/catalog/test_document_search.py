import asyncio
import os
import shutil
import signal
from pathlib import Path

import docx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reportlab.pdfgen.canvas import Canvas

from skillyard.catalog.document_search.passages import LONGEST, Reading, read_passages, split
from skillyard.toolkit.documents.forks import in_forks

SAMPLE = Path(__file__).parents[2] / "examples" / "sample.pdf"


@pytest.fixture
def papers(workspace):
    (folder := workspace / "papers/old").mkdir(parents=True)
    shutil.copy(SAMPLE, folder / "garden.pdf")
    (lease := docx.Document()).add_paragraph(
        "Either party may terminate the lease with three months of notice."
    )
    lease.save(folder.parent / "lease.docx")
    (folder.parent / "notes.txt").write_text("Buy a lock for the shed.")
    return folder.parent


@pytest.fixture
def begin(start, tmp_path):
    async def begin(**settings):
        runtime = await start(
            enable_builtin=True, builtin_skills=["document-search"], state_dir=tmp_path / "state", **settings
        )

        async def search(query, folder="papers", user=None, **more):
            arguments = {"query": query, "folder": folder, **more}
            return (await runtime.executor.execute("document-search.search", arguments, user)).unwrap()

        return search

    return begin


def places(result):
    return [(passage["file"], passage["page"]) for passage in result.output["passages"]]


@pytest.mark.parametrize("namespaces", [True, False])
async def test_passages_come_best_first_with_file_and_page_and_only_changes_are_read_again(
    begin, papers, namespaces
):
    search, before = await begin(namespaces=namespaces), set(papers.rglob("*"))
    first = await search("terminating a lease, rain")
    assert places(first) == [("lease.docx", None), ("old/garden.pdf", 2)]
    assert "second rain barrel" in first.output["passages"][1]["text"]
    again = await search("terminating a lease, rain")
    assert (first.metadata["files_read"], again.metadata["files_read"], again.output) == (3, 0, first.output)
    assert set(papers.rglob("*")) == before

    status = (notes := papers / "notes.txt").stat()
    notes.write_text("Buy a rake for the shed.")
    os.utime(notes, ns=(status.st_atime_ns, status.st_mtime_ns))
    (papers / "lease.docx").unlink()
    (papers / "new.md").write_text("A *rake* and a second rake")
    changed = await search("rake lock lease")
    assert (places(changed), changed.metadata["files_read"]) == ([("new.md", None), ("notes.txt", None)], 2)
    assert places(await search("rake", limit=1)) == [("new.md", None)]
    assert places(await search("rake", "papers/notes.txt")) == [("notes.txt", None)]


async def test_the_index_outlasts_the_runtime_is_one_users_and_is_rebuilt_if_damaged(begin, papers, tmp_path):
    await (await begin())("shed", user="ann")
    search = await begin()
    assert (await search("shed", user="ann")).metadata["files_read"] == 0
    (store,) = tmp_path.glob("state/caches/*/files/*.sqlite")
    store.write_bytes(b"no database" * 999)
    for result in await asyncio.gather(*(search("shed", user=user) for user in ("ann", "bo", "bo", "bo"))):
        assert places(result) == [("notes.txt", None)]
    assert (await search("shed", user="cy")).metadata["files_read"] == 3
    await search("shed", user="ann")
    assert (await search("shed", user="ann")).metadata["files_read"] == 0


@pytest.mark.parametrize("settings", [{}, {"namespaces": False, "limits": {"*": {"process_limit": 1}}}])
async def test_what_cannot_be_searched_is_named_and_no_secret_is_quoted(begin, papers, workspace, settings):
    for name in ("old/secrets.json", "old/.env", "pay.txt", "../outside.txt"):
        (papers / name).write_text("shed swordfish")
    (papers / "link.txt").symlink_to(workspace / "outside.txt")
    (papers / "inner.txt").symlink_to("old/secrets.json")
    (papers / "loop").symlink_to(papers)
    os.mkfifo(papers / "pipe")
    (papers / "cut.pdf").write_bytes(SAMPLE.read_bytes()[:300])
    (papers / os.fsdecode(b"caf\xe9.png")).write_bytes(b"\x89PNG\r\n")
    canvas = Canvas(str(papers / "half.pdf"))
    canvas.showPage()
    canvas.drawString(72, 700, "typed")
    canvas.save()
    search = await begin(secret_paths=[papers / "pay.txt"], **settings)
    for _ in range(2):
        result = await search("shed swordfish")
        assert places(result) == [("notes.txt", None)]
        gaps = {gap["file"]: gap["reason"] for gap in result.output["gaps"]}
        expected = {
            "cut.pdf": "damaged",
            "half.pdf": "found on page 1.",
            "link.txt": "out of the folder",
            "pipe": "regular",
        }
        expected |= {"old/secrets.json": "secrets", "pay.txt": "It ", "caf\ufffd.png": "damaged"}
        assert {file: expected[file] in reason for file, reason in gaps.items()} == dict.fromkeys(
            expected, True
        )
        assert (result.output["files_searched"], result.output["files_not_searched"]) == (4, 6)


async def test_a_blank_query_is_refused(runtime, papers):
    result = await runtime.executor.execute("document-search.search", {"query": " ", "folder": "papers"})
    assert result.unwrap_err().code == "invalid_params"


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_reader_that_dies_costs_only_its_own_item():
    def work(item):
        if item in (signal.SIGKILL, signal.SIGALRM):
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            os.kill(os.getpid(), item)
        return 100 // item

    outcomes = dict(in_forks(work, [signal.SIGKILL, 50, signal.SIGALRM, 0, 25, 20], 2))
    assert "crashed" in outcomes.pop(signal.SIGKILL).message
    assert "too long" in outcomes.pop(signal.SIGALRM).message
    assert isinstance(outcomes.pop(0), ZeroDivisionError)
    assert outcomes == {50: 2, 25: 4, 20: 5}


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(["word ", "end. ", "\n", "\n\n", "字"]), st.integers(1, 400)), max_size=9
    )
)
def test_passages_are_short_and_together_hold_the_whole_text(parts):
    text = "".join(part * times for part, times in parts)
    passages = list(split(text))
    assert all(0 < len(passage) <= LONGEST for passage in passages)
    assert "".join("".join(passages).split()) == "".join(text.split())
    assert sum(passage.count("word") for passage in passages) == text.count("word")


def test_a_private_key_is_never_quoted_whatever_its_files_name(tmp_path):
    (file := tmp_path / "server.pem").write_text(f"-----BEGIN PRIVATE KEY-----\n{'A' * 64}\n")
    assert read_passages(file) == Reading([], "It holds a private key.")
