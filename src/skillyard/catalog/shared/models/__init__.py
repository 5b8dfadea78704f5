"""The catalogue's local models: the setting that chooses them, and how they are installed."""

from functools import cache
from importlib.util import find_spec


@cache
def has_extra() -> bool:
    return all(map(find_spec, ("ctranslate2", "tokenizers", "safetensors", "huggingface_hub")))
