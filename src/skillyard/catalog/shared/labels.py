"""Labels that people may have meant as one."""

import unicodedata
from collections.abc import Iterable


def lookalikes(labels: Iterable[str]) -> list[str]:
    """Those that differ from another only in case, width or a full stop. `US` and `us` may truly differ."""
    spellings: dict[str, list[str]] = {}
    for label in labels:
        spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().strip(" ."), []).append(label)
    return [label for same in spellings.values() if len(same) > 1 for label in same]
