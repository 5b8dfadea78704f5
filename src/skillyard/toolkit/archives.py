"""Guards against ZIP archives and XML that expand without bound.

Call `check_zip` before any library opens a DOCX, XLSX, PPTX, ODS or EPUB file, and read users' XML with
`parse_xml`. Both raise `SkillLimitError` past a limit and `SkillValidationError` for a damaged file.
"""

import copy
import zipfile
import zlib
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

from skillyard import SkillLimitError, SkillValidationError

MAX_MEMBERS = 50_000
MAX_EXPANDED_BYTES = 2 << 30
# Repetitive sheets shrink about 30 times. Deflate at its best, on filler, reaches 1,032.
MAX_RATIO = 200
ANY_RATIO_BYTES = 64 << 20
MAX_XML_DEPTH = 256

_AMPLIFIED = expat.errors.codes[expat.errors.XML_ERROR_AMPLIFICATION_LIMIT_BREACH]
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError)


def check_zip(path: Path) -> list[str]:
    """Refuse an archive that unpacks to far more than a document does, and give the names of its members."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_listing(archive, path)
            # Sizes are only claims, but they need proof only where deflate could carry a lie past the limit.
            if sum(member.compress_size for member in archive.infolist()) * 1032 > ANY_RATIO_BYTES:
                for member in archive.infolist():
                    _check_size(archive, member)
            return archive.namelist()
    except DAMAGE as error:
        raise SkillValidationError(f"{path.name} is a damaged archive: {error}. Save it again.") from None


def check_listing(archive: zipfile.ZipFile, path: Path) -> None:
    """Enough for a reader that stops at each member's stated size. It may raise one of `DAMAGE`."""
    limit = min(MAX_EXPANDED_BYTES, max(ANY_RATIO_BYTES, MAX_RATIO * path.stat().st_size))
    members = archive.infolist()
    if len(members) > MAX_MEMBERS:
        raise SkillLimitError(f"{path.name} holds more than {MAX_MEMBERS:,} files. Split it.")
    if (size := sum(member.file_size for member in members)) > limit:
        raise SkillLimitError(
            f"{path.name} unpacks to {size >> 20:,} MB, and the limit for an archive of its size is "
            f"{limit >> 20:,} MB. If it is a real document, split it or save it again."
        )
    for member in members:
        if member.flag_bits & 1:
            raise NotImplementedError("it is locked with a password")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise NotImplementedError(f"{member.filename} is packed by a method that documents do not use")


def _check_size(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    # zipfile stops at the stated size, where other libraries read on.
    longer = copy.copy(member)
    longer.file_size += 1
    size = 0
    with archive.open(longer) as file:
        while block := file.read(1 << 20):
            size += len(block)
    if size > member.file_size:
        raise zipfile.BadZipFile(f"{member.filename} is larger than it says")


def parse_xml(source: Path | bytes, name: str = "The XML") -> ElementTree.Element:
    """Give the root of an XML document. No external entity or DTD is ever loaded."""
    if isinstance(source, Path):
        name, source = source.name, source.read_bytes()
    try:
        root = ElementTree.fromstring(source.lstrip(b" \t\r\n"))
    except ElementTree.ParseError as error:
        if error.code == _AMPLIFIED:
            raise SkillLimitError(f"{name} has entities that expand without bound. Remove them.") from None
        raise SkillValidationError(f"{name} is not well-formed XML: {error}.") from None
    except (ValueError, LookupError) as error:
        raise SkillValidationError(f"{name} cannot be decoded: {error}. Save it as UTF-8.") from None
    level = [root]
    for _ in range(MAX_XML_DEPTH):
        if not (level := [child for element in level for child in element]):
            return root
    raise SkillLimitError(f"{name} nests more than {MAX_XML_DEPTH} levels deep. Flatten it.")
