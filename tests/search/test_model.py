import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from huggingface_hub import constants

from skillyard.search import DEFAULT_MODEL, Document, Embedder, SearchIndex, download_model, load_embedder
from skillyard.skills.errors import SkillUnavailableError

DOCUMENTS = {
    "add": Document("add", "Add two integers."),
    "forecast": Document("forecast", "Tell the weather in a city."),
    "translate": Document("translate", "Put a text into another language."),
    "deploy": Document("deploy", "Release a service.", body="Run zxqctl first."),
}
PARAPHRASE = "will it rain tomorrow?"


@pytest.fixture(scope="module")
def hub_cache(request):
    """Apart from the user's own cache, where the model would change what other tests' searches find."""
    return request.config.cache.mkdir("hub")


@pytest.fixture(scope="module")
def model_folder(hub_cache):
    code = "from skillyard.search import download_model; print(download_model())"
    environment = os.environ | {"HF_HUB_CACHE": str(hub_cache)}
    return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip()


@pytest.fixture(autouse=True)
def downloaded(model_folder, hub_cache, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(hub_cache))


@pytest.fixture
def embedded(monkeypatch):
    """The summaries of documents that the model is run on."""
    texts, embed = [], Embedder.embed_query

    def record(self, text):
        if ": " in text:
            texts.append(text)
        return embed(self, text)

    monkeypatch.setattr(Embedder, "embed_query", record)
    return texts


def index_in(state_dir, model=None, documents=DOCUMENTS):
    index = SearchIndex(load_embedder(state_dir, model))
    for key, document in documents.items():
        index.add(key, document)
    return index


def test_the_model_finds_a_paraphrase_that_keywords_miss(tmp_path):
    assert index_in(tmp_path, "none").search(PARAPHRASE, 1) == []
    assert index_in(tmp_path).search(PARAPHRASE, 1) == ["forecast"]


def test_the_model_reads_examples(tmp_path):
    documents = DOCUMENTS | {"x1": Document("x1", examples=["book me a flight to Paris"])}
    assert index_in(tmp_path, documents=documents).search("airline tickets", 1) == ["x1"]


def test_a_word_that_the_model_does_not_know_is_still_found(tmp_path):
    documents = DOCUMENTS | {"ru": Document("ru", "Перевод документов"), "zh": Document("zh", "查询天气")}
    index = index_in(tmp_path, documents=documents)
    assert index.search("zxqctl", 1) == ["deploy"]
    assert index.search("документы", 5) == ["ru"]
    assert index.search("天气", 5) == ["zh"]
    assert index.search("the", 5) == []
    assert index.search("weather \udcff", 1) == ["forecast"]


def test_vectors_follow_changes_and_filters(tmp_path):
    index = index_in(tmp_path)
    assert index.search(PARAPHRASE, 5, lambda key: key == "add") == ["add"]
    index.remove("forecast")
    index.add("add", Document("add", "Warn of storms and showers."))
    found = index.search(PARAPHRASE, 5)
    assert (found[0], len(found)) == ("add", 3)


def test_equal_documents_keep_their_order(tmp_path):
    documents = {str(number): DOCUMENTS["forecast"] for number in range(37)}
    assert index_in(tmp_path, documents=documents).search(PARAPHRASE, 37) == list(documents)


def test_a_later_run_embeds_only_what_changed(tmp_path, embedded):
    index_in(tmp_path).prepare()
    embedded.clear()
    index = index_in(tmp_path, documents=DOCUMENTS | {"add": Document("add", "Sum numbers.")})
    assert index.search(PARAPHRASE, 1) == ["forecast"]
    assert embedded == ["add: Sum numbers. "]


def test_another_model_does_not_reuse_the_vectors(tmp_path, model_folder, embedded):
    other = shutil.copytree(model_folder, tmp_path / "other")
    (other / "1_Pooling").mkdir()
    (other / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    index_in(tmp_path, model_folder).prepare()
    assert index_in(tmp_path, str(other)).search(PARAPHRASE, 1) == ["forecast"]
    assert len(embedded) == 2 * len(DOCUMENTS)


def zero_the_vectors(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE vectors SET vector = zeroblob(length(vector))")


@pytest.mark.parametrize(
    "damage",
    [
        zero_the_vectors,
        lambda path: path.write_bytes(b"not a database" * 999),
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"\xff")),
    ],
)
def test_a_damaged_file_is_rebuilt(tmp_path, embedded, damage):
    index_in(tmp_path).prepare()
    damage(tmp_path / "search/vectors-v1.sqlite")
    embedded.clear()
    for _ in range(2):
        assert index_in(tmp_path).search(PARAPHRASE, 1) == ["forecast"]
        assert len(embedded) == len(DOCUMENTS)


def test_search_works_and_warns_where_vectors_cannot_be_saved(tmp_path, caplog):
    (tmp_path / "file").touch()
    assert index_in(tmp_path / "file").search(PARAPHRASE, 1) == ["forecast"]
    assert caplog.text.count("will not be saved") == 1


def test_several_processes_fill_one_store(tmp_path, model_folder, embedded):
    code = """if True:
        import sys, pathlib
        from skillyard.search import Document, load_embedder
        embedder = load_embedder(pathlib.Path(sys.argv[1]), sys.argv[2])
        print(flush=True), input()
        for number in range(int(sys.argv[3]), int(sys.argv[3]) + 40):
            embedder.embed(Document(f"item {number}"))
    """
    command = [sys.executable, "-c", code, tmp_path, model_folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([*command, start], **pipes) for start in ("0", "20", "40")]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        os.write(process.stdin.fileno(), b"\n")
    for process in processes:
        process.communicate()
        assert process.returncode == 0
    index_in(tmp_path, documents={str(number): Document(f"item {number}") for number in range(80)}).prepare()
    assert embedded == []


def test_a_search_does_not_wait_for_a_large_backlog(tmp_path, monkeypatch, caplog, embedded):
    monkeypatch.setattr("skillyard.search.dense.MAX_AWAITED", 2)
    index = index_in(tmp_path)
    assert index.search("weather", 5) == ["forecast"]
    assert "keywords alone" in caplog.text
    index.prepare()
    assert index.search(PARAPHRASE, 1) == ["forecast"]
    assert len(embedded) == len(DOCUMENTS)


def test_loading_never_downloads(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    assert load_embedder(tmp_path, None) is None
    with pytest.raises(SkillUnavailableError, match="skillyard deps model"):
        load_embedder(tmp_path, DEFAULT_MODEL)
    assert list(tmp_path.iterdir()) == []


def test_without_the_extra_only_a_named_model_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert load_embedder(tmp_path, None) is None
    for attempt in (lambda: load_embedder(tmp_path, DEFAULT_MODEL), download_model):
        with pytest.raises(SkillUnavailableError, match=r"skillyard\[models\]"):
            attempt()


def test_a_folder_that_holds_no_usable_model_is_a_clear_error(tmp_path):
    with pytest.raises(SkillUnavailableError, match="neither a folder nor a downloaded model"):
        load_embedder(tmp_path, str(tmp_path / "missing"))
    with pytest.raises(SkillUnavailableError, match="no ONNX weights"):
        load_embedder(tmp_path, str(tmp_path))
    (tmp_path / "model.onnx").write_text("cut short")
    with pytest.raises(SkillUnavailableError, match="cannot be loaded from"):
        load_embedder(tmp_path, str(tmp_path))


def test_a_download_with_a_malformed_name_is_a_clear_error():
    with pytest.raises(SkillUnavailableError, match="cannot be downloaded"):
        download_model("not a/model/name")


def test_the_default_model_is_the_revision_that_was_measured(model_folder, tmp_path, monkeypatch):
    pinned = Path(model_folder)
    assert pinned.name == "751bff37182d3f1213fa05d7196b954e230abad9"
    # A cache that holds only a later main branch has no default model.
    repository = tmp_path / "hub" / pinned.parents[1].name
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text(later := "0" * 40)
    (repository / "snapshots").mkdir()
    (repository / "snapshots" / later).symlink_to(pinned)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    assert load_embedder(tmp_path, None) is None
