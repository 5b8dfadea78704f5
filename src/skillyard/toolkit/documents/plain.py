"""Reads files that are text already."""

from skillyard import SkillValidationError


def decode(content: bytes, name: str = "The file") -> str:
    from .charsets import encoding_of

    if not (encoding := encoding_of(content)):
        raise SkillValidationError(f"{name} is in no known text encoding. Save it as UTF-8.")
    return (
        content.decode(encoding, "replace").removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    )
