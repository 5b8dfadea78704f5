"""Downloads a model and converts it. Only `skillyard deps model` does this, never a call."""

import os
import secrets
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from skillyard.models.store import DEFAULT_MODELS, NO_MODEL, has_extra, pointer_for, source_of
from skillyard.skills.config import SkillsConfig
from skillyard.skills.errors import SkillUnavailableError
from skillyard.skills.extras import how_to_add

# The thresholds were chosen, and the quality measured, on these.
_REVISIONS = {
    DEFAULT_MODELS["sentiment"]: "714eb0fa89d2f80546fda750413ed43d93601a13",
    DEFAULT_MODELS["entities"]: "d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc",
    DEFAULT_MODELS["translation"]: "df1b051c49625cf57a3d0d8d3863ed4d13564fe4",
}
_FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", "vocab.txt"]


def install_model(config: SkillsConfig, kind: str, note: Callable[[str], None]) -> Path:
    """Gives the model's folder. Until then, calls go on with the model that they had, or with none."""
    source, pointer = source_of(config, kind), pointer_for(config, kind)
    subject = f"The {kind} model {source!r}"
    if source == NO_MODEL:
        raise SkillUnavailableError(
            f"The {kind} model is turned off. Remove its `none` from language_models."
        )
    if not has_extra():
        raise SkillUnavailableError(f"{subject} needs the models extra. {how_to_add('models')}")
    from skillyard.models.convert import convert

    is_folder = os.path.isabs(source)
    original = Path(source) if is_folder else _download(source, subject)
    note(f"Converting {source} ...")
    pointer.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(pointer.parent / ".lock"):
        version = secrets.token_hex(8)
        folder = Path(f"{pointer}.{version}")
        try:
            folder.mkdir()
            convert(kind, original.name if is_folder else source, original, folder)
            (folder / "version").write_text(version)
            for path in folder.iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
        except Exception as error:  # The readers of weights and tokenizers have no narrower base.
            shutil.rmtree(folder, ignore_errors=True)
            problem = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise SkillUnavailableError(f"{subject} cannot be installed: {problem}.") from error
        os.replace(folder / "version", pointer)
        for earlier in set(pointer.parent.glob(f"{pointer.name}.*")) - {folder}:
            shutil.rmtree(earlier, ignore_errors=True)
    return folder


def _download(name: str, subject: str) -> Path:
    from huggingface_hub import constants, snapshot_download

    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        return Path(snapshot_download(name, revision=_REVISIONS.get(name), allow_patterns=_FILES))
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        raise SkillUnavailableError(
            f"{subject} cannot be downloaded. Check its name and the network, or write a folder as ./NAME: "
            f"{error}"
        ) from error
