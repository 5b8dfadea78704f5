"""The little that the host reads of a WASM file, which needs no wasmtime."""

from pathlib import Path
from typing import BinaryIO

MAX_FILE_MB = 512
MAX_SECTIONS = 10_000
MAX_DESCRIPTION_BYTES = 16 << 20
_MODULE, _COMPONENT = b"\0asm\x01\0\0\0", b"\0asm\x0d\0\x01\0"
_SECTION_NAME = b"\x10skillyard:skills"


def is_component(wasm: bytes) -> bool:
    return wasm.startswith(_COMPONENT)


def read_description(path: Path) -> bytes | None:
    """What `skillyard build` stored about the skills. Raises ValueError for what is plainly no module."""
    size = path.stat().st_size
    if size > MAX_FILE_MB << 20:
        raise ValueError(f"it is larger than {MAX_FILE_MB} MB. Move its data to the pack's data folder")
    with path.open("rb") as file:
        if (head := file.read(64))[:8] not in (_MODULE, _COMPONENT):
            raise ValueError(f"it is not a WASM module or component. {_fix_for(head)}")
        file.seek(8)
        description = None
        for _ in range(MAX_SECTIONS):
            if not (kind := file.read(1)):
                return description
            length = _read_number(file)
            if (end := file.tell() + length) > size:
                raise ValueError("it is cut short or damaged. Build or copy it again")
            if kind == b"\0" and file.read(min(length, len(_SECTION_NAME))) == _SECTION_NAME:
                if length > MAX_DESCRIPTION_BYTES:
                    raise ValueError("its description of its skills is too long")
                description = file.read(end - file.tell())
            file.seek(end)
    raise ValueError(f"it has over {MAX_SECTIONS:,} sections")


def description_section(description: bytes) -> bytes:
    """A custom section, which may be appended to any module or component."""
    length = len(_SECTION_NAME) + len(description)
    digits = [length >> shift & 0x7F | (0x80 if shift < 28 else 0) for shift in range(0, 35, 7)]
    return bytes([0, *digits]) + _SECTION_NAME + description


def _read_number(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 35, 7):
        digit = (file.read(1) or b"\xff")[0]
        number |= (digit & 0x7F) << shift
        if digit < 0x80:
            break
    return number


def _fix_for(head: bytes) -> str:
    if head.startswith(b"version https://git-lfs"):
        return "It is a Git LFS pointer: run `git lfs pull`"
    if b"(module" in head or b"(component" in head:
        return "It is in the text format: convert it with wat2wasm"
    return "Name the file that the compiler made for a wasm32 target"
