"""What every search provider gives."""

import msgspec

MAX_PAGES = 5


class Hit(msgspec.Struct):
    url: str | None = None
    title: str | None = None
    content: str | None = None
    description: str | None = None
