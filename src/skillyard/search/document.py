"""What the index is told about one item."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Document:
    """The texts by which an item is found. A match counts most in `name` and least in `body`.

    An embedding model reads every field but `body`, so a plain passage belongs in `description`.
    """

    name: str
    description: str = ""
    keywords: str = ""
    body: str = ""
    examples: Sequence[str] = ()
