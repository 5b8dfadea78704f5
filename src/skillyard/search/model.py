"""Find, load and download the embedding model."""

from importlib.util import find_spec
from pathlib import Path

from skillyard.search.embedder import POOLING_FILE, TOKENIZER_FILE, Embedder
from skillyard.search.vector_store import VectorStore
from skillyard.skills.errors import SkillUnavailableError
from skillyard.skills.extras import how_to_add

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
NO_MODEL = "none"
_REVISIONS = {DEFAULT_MODEL: "751bff37182d3f1213fa05d7196b954e230abad9"}
"""The search's quality was measured on this one. Other models come from their main branch."""
_WEIGHTS_FILES = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_LACKS_WEIGHTS = f"has no ONNX weights ({', '.join(_WEIGHTS_FILES)})"
_INSTALL = f"needs the models extra. {how_to_add('models')}"
_DOWNLOAD = "Download it with `skillyard deps model`, or set search_model to a model's folder or to 'none'."


def load_embedder(state_dir: Path, model: str | None) -> Embedder | None:
    """Load a model from a folder or the hub's cache, with no use of the network.

    With no `model`, give the default one if it is installed, and otherwise None.

    Raises:
        SkillUnavailableError: The model was named but is missing, or its files cannot be used.
    """
    if model == NO_MODEL or not (model or _has_extra()):
        return None
    name = model or DEFAULT_MODEL
    if not _has_extra():
        raise _unavailable(name, _INSTALL)
    folder = _own_folder(name) or _cached_folder(name)
    weights = folder and next(filter(Path.is_file, map(folder.joinpath, _WEIGHTS_FILES)), None)
    if not (folder and weights):
        if not model:
            return None
        problem = _LACKS_WEIGHTS if folder else "is neither a folder nor a downloaded model"
        raise _unavailable(name, f"{problem}. {_DOWNLOAD}")
    try:
        return Embedder(folder, weights, VectorStore(state_dir / "search"), latin_only=name == DEFAULT_MODEL)
    except Exception as error:  # onnxruntime's errors have no narrower base.
        problem = f"cannot be loaded from {folder}: {error}"
        raise _unavailable(name, f"{problem}\nReplace its files, or set search_model to 'none'.") from error


def download_model(model: str | None = None) -> Path:
    """Fetch a model into the hub's cache, showing progress on a terminal, and give its folder.

    Raises:
        SkillUnavailableError: The extra is missing, or the hub has no such model in ONNX form.
    """
    name = model or DEFAULT_MODEL
    if name == NO_MODEL:
        raise _unavailable(name, "turns embeddings off. Unset search_model to download the default model.")
    if not _has_extra():
        raise _unavailable(name, _INSTALL)
    if folder := _own_folder(name):
        return folder
    from huggingface_hub import constants, list_repo_files, snapshot_download

    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        files = list_repo_files(name, revision=_REVISIONS.get(name))
        if weights := next((file for file in _WEIGHTS_FILES if file in files), None):
            wanted = [weights, TOKENIZER_FILE, POOLING_FILE]
            return Path(snapshot_download(name, revision=_REVISIONS.get(name), allow_patterns=wanted))
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        raise _unavailable(name, f"cannot be downloaded. Check its name and the network: {error}") from error
    raise _unavailable(name, f"{_LACKS_WEIGHTS}. Name an ONNX export, such as {DEFAULT_MODEL}.")


def _has_extra() -> bool:
    return all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub")))


def _own_folder(name: str) -> Path | None:
    # The default is never looked for in the current folder, where a skill may have written.
    folder = Path(name).expanduser()
    return folder if name != DEFAULT_MODEL and folder.is_dir() else None


def _cached_folder(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        found = try_to_load_from_cache(name, TOKENIZER_FILE, revision=_REVISIONS.get(name))
    except ValueError:  # Not a hub name, so a path.
        return None
    return Path(found).parent if isinstance(found, str) else None


def _unavailable(name: str, problem: str) -> SkillUnavailableError:
    return SkillUnavailableError(f"The search model {name!r} {problem}")
