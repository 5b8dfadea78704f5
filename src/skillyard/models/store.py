"""Where installed models are kept.

Each is a folder that never changes. A small file names it, and is written only once the folder is whole.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from skillyard.skills.config import SkillsConfig

DEFAULT_MODELS = {
    "sentiment": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "entities": "dslim/bert-base-NER",
    "translation": "google-t5/t5-small",
}
NO_MODEL = "none"
_FORMAT = 2
"""A model in another format is not found, and so is installed anew."""


def source_of(config: SkillsConfig, kind: str) -> str:
    """A name on the hub, or an absolute path. A bare name is never a folder, since a skill can make one."""
    source = config.language_models.get(kind, DEFAULT_MODELS[kind])
    return os.path.abspath(os.path.expanduser(source)) if source.startswith((".", "~")) else source


def pointer_for(config: SkillsConfig, kind: str) -> Path:
    digest = hashlib.sha256(os.fsencode(f"{_FORMAT} {source_of(config, kind)}")).hexdigest()
    return config.state_folder() / "models" / f"{kind}-{digest[:12]}"


def installed_models(config: SkillsConfig, kinds: Iterable[str]) -> dict[str, str]:
    """Each kind's folder. A model that the operator named and has not installed has an empty one."""
    folders = {kind: "" for kind in kinds if config.language_models.get(kind, NO_MODEL) != NO_MODEL}
    for kind in kinds if has_extra() else ():
        with suppress(OSError):
            pointer = pointer_for(config, kind)
            if (folder := Path(f"{pointer}.{pointer.read_text()}")).is_dir():
                folders[kind] = str(folder)
    return folders


@cache
def has_extra() -> bool:
    return all(map(find_spec, ("ctranslate2", "tokenizers", "safetensors", "huggingface_hub")))
