"""Names the encoding of text."""

from chardet import EncodingEra, detect

_ERA = EncodingEra.MODERN_WEB | EncodingEra.LEGACY_ISO


def encoding_of(content: bytes) -> str | None:
    found = detect(
        content, encoding_era=_ERA, max_bytes=len(content) + 1, prefer_superset=True, compat_names=False
    )
    return found["encoding"]


# The first call builds chardet's tables. Made at import, it is made once, and fresh workers inherit them.
encoding_of("<p>é".encode())
