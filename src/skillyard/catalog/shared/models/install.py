"""Downloads a model and converts it. Only `skillyard deps model` does this, never a call."""

import os
from collections.abc import Callable
from pathlib import Path

from skillyard import SkillUnavailableError, how_to_add

from . import has_extra

# The thresholds were chosen, and the quality measured, on these.
_REVISIONS = {
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": "714eb0fa89d2f80546fda750413ed43d93601a13",
    "dslim/bert-base-NER": "d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc",
    "google-t5/t5-small": "df1b051c49625cf57a3d0d8d3863ed4d13564fe4",
}
_FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", "vocab.txt"]


def install_model(kind: str, source: str, folder: Path, note: Callable[[str], None]) -> None:
    """Fills `folder` from `source`, which is a name on the hub or an absolute path."""
    subject = f"The {kind} model {source!r}"
    if not has_extra():
        raise SkillUnavailableError(f"{subject} needs the models extra. {how_to_add('models')}")
    from .convert import convert

    is_folder = os.path.isabs(source)
    original = Path(source) if is_folder else _download(source, subject)
    note(f"Converting {source} ...")
    try:
        convert(kind, original.name if is_folder else source, original, folder)
    except Exception as error:  # The readers of weights and tokenizers have no narrower base.
        problem = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise SkillUnavailableError(f"{subject} cannot be installed: {problem}.") from error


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
