"""Check documents, images and archives, by reading all of them."""

import bz2
import gzip
import lzma
import re
import tarfile
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from skillyard import SkillExecutionError, SkillLimitError, SkillValidationError
from skillyard.toolkit import archives
from skillyard.toolkit.documents.detect import IMAGES, TYPES
from skillyard.toolkit.documents.reader import read_document

from .faults import Fault, Subject, Unreadable, fault
from .structured import xml_faults

_BROKEN = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError)
_OPENERS: dict[str, Callable[..., Any]] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open, "tar": open}
_XML_MEMBER = re.compile(r".*\.(?:xml|rels|opf|xhtml)", re.IGNORECASE)
_OUTSIDE = re.compile(r"^(?:[/\\]|[A-Za-z]:[/\\])|(?:^|[/\\])\.\.(?:[/\\]|$)")
_DEFLATED = re.compile(rb"/Filter\s*\[?\s*/FlateDecode(?:(?!endobj).){0,500}?>>\s*stream\r?\n", re.DOTALL)
_MAX_PIXELS = 250_000_000


def _pdf(subject: Subject) -> Iterator[Fault]:
    from pypdfium2 import PdfiumError, raw

    from skillyard.toolkit.documents.pdf import open_pdf

    content = subject.path.read_bytes()
    if cut := b"%%EOF" not in content[-4096:]:
        yield fault("The PDF does not end in %%EOF, so it is cut short. Download or export it again.")
    try:
        document = open_pdf(subject.path, subject.password)
    except (SkillValidationError, SkillExecutionError) as error:
        if getattr(error.__context__, "err_code", None) == raw.FPDF_ERR_FORMAT:
            yield from [] if cut else [fault(error.message)]
            return
        if subject.password and isinstance(error, SkillValidationError):
            raise
        raise Unreadable(error.message) from None
    with document:
        if not cut and not raw.FPDF_DocumentHasValidCrossReferenceTable(document) and _is_shifted(content):
            yield fault("The PDF's objects are not where its table says: bytes were lost or added.")
        if raw.FPDF_GetSecurityHandlerRevision(document) < 0:
            yield from _deflated_streams(content)
        for number in range(len(document)):
            try:
                document[number].close()
            except PdfiumError:
                yield fault("The page cannot be loaded.", page=number + 1)


def _is_shifted(content: bytes) -> bool:
    """PDFium also rejects a table whose lines are only a byte short, as some programs write them."""
    stated = re.findall(rb"startxref\s+(\d{1,12})", content[-4096:])
    return not stated or b"/Linearized" in content[:1024] or not content.startswith(b"xref", int(stated[-1]))


def _deflated_streams(content: bytes) -> Iterator[Fault]:
    """PDFium shows what it can of a damaged stream, and reports nothing."""
    end = 0
    while found := _DEFLATED.search(content, end):
        inflater, end = zlib.decompressobj(), found.end()
        try:
            while not inflater.eof and (block := content[end : end + 4096].partition(b"endstream")[0]):
                inflater.decompress(block)
                end += len(block)
        except zlib.error:
            if end > found.end() or block.strip():
                yield fault(f"The compressed data at byte {found.end():,} is damaged.")


def _compound(subject: Subject) -> Iterator[Fault]:
    from olefile import OleFileIO

    try:
        with subject.path.open("rb") as file, OleFileIO(file) as container:
            for name in container.listdir():
                if len(container.openstream(name).read()) < container.get_size(name):
                    yield fault("It is cut short.", member="/".join(name))
    except Exception as error:  # olefile lets all kinds of errors out of a broken file.
        yield fault(f"The file is damaged: {error}.")
    raise Unreadable(f"it is {TYPES[subject.format]}, of which only the container can be read.")


def _readable(subject: Subject) -> Iterator[Fault]:
    try:
        read_document(subject.path, ocr_seconds=0)
    except (SkillValidationError, SkillExecutionError) as error:
        yield fault(error.message)


def _image(subject: Subject) -> Iterator[Fault]:
    from PIL import Image, ImageSequence, UnidentifiedImageError

    if subject.format == "heic" and b"avif" not in subject.path.read_bytes()[:64]:
        raise Unreadable("there is no decoder for HEIF.")
    formats = [{"jpg": "JPEG", "heic": "AVIF"}.get(subject.format, subject.format.upper())]
    Image.MAX_IMAGE_PIXELS = _MAX_PIXELS // 2  # Pillow warns at this size, and refuses twice as much.
    try:
        with warnings.catch_warnings(action="ignore"):
            with Image.open(subject.path, formats=formats) as image:
                image.verify()
            with Image.open(subject.path, formats=formats) as image:
                for frame in ImageSequence.Iterator(image):
                    frame.load()
    except Image.DecompressionBombError:
        raise SkillLimitError(f"The image has more than {_MAX_PIXELS:,} pixels. Scale it down.") from None
    except UnidentifiedImageError:
        yield fault("The image's header is damaged or cut short.")
    except MemoryError:
        raise
    except Exception as error:  # Each of Pillow's decoders has errors of its own.
        yield fault(f"The image is damaged: {error}.")


class _Unpacker:
    """Reads streams to their end, where their checksums are, within one budget."""

    def __init__(self, path: Path) -> None:
        self._limit = self._left = max(archives.ANY_RATIO_BYTES, archives.MAX_RATIO * path.stat().st_size)

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise SkillLimitError(
                f"The archive unpacks to more than {self._limit >> 20:,} MB, the limit for one of its size. "
                "If you trust it, unpack it and check its files."
            )

    def drain(self, file: Any) -> None:
        while block := file.read(1 << 20):
            self.spend(len(block))


def _escapes(name: str) -> Iterator[Fault]:
    if _OUTSIDE.search(name):
        yield fault("This name leads out of the folder that the archive is unpacked in.", member=name)


def _zip(subject: Subject) -> Iterator[Fault]:
    name, unpacker, locked = None, _Unpacker(subject.path), False
    try:
        with zipfile.ZipFile(subject.path) as archive:
            _Unpacker(subject.path).spend(sum(member.file_size for member in archive.infolist()))
            for member in archive.infolist():
                yield from _escapes(name := member.filename)
                try:
                    with archive.open(member) as file:
                        unpacker.drain(file)
                except (RuntimeError, NotImplementedError):
                    locked = True
                except _BROKEN as error:
                    yield fault(f"It cannot be unpacked: {error}.", member=name)
                else:
                    if subject.format != "zip" and member.file_size and _XML_MEMBER.fullmatch(name):
                        with archive.open(member) as file:
                            yield from xml_faults(file, member=name)
    except _BROKEN as error:
        yield fault(f"The archive is damaged: {error}.", member=name)
    if locked:
        raise Unreadable("some of its files are locked with a password, or packed by a rare method.")


def package_faults(subject: Subject) -> list[Fault]:
    """Check the ZIP archive that an office file is."""
    return list(_zip(subject)) if zipfile.is_zipfile(subject.path) else []


def _office(subject: Subject) -> Iterator[Fault]:
    yield from package_faults(subject) or _readable(subject)


def _stream(subject: Subject) -> Iterator[Fault]:
    name, opener = None, _OPENERS[subject.format]
    try:
        with opener(subject.path, "rb") as file:
            is_tar = file.read(512)[257:262] == b"ustar"
            if subject.format != "tar":
                _Unpacker(subject.path).drain(file)
            if not is_tar:
                return
            file.seek(0)
            with closing(tarfile.TarFile(fileobj=file)) as archive:
                for member in archive:
                    yield from _escapes(name := member.name)
                # tarfile takes a damaged or missing header for the end of the archive.
                file.seek(archive.offset)
                if file.read(512) != bytes(512):
                    yield fault("The archive is damaged or cut short after this file.", member=name)
    except _BROKEN as error:
        yield fault(f"The archive is damaged or cut short: {error}.", member=name)


PARSERS: dict[str, Callable[[Subject], Iterator[Fault]]] = {
    "pdf": _pdf,
    **dict.fromkeys(("html", "md", "txt", "eml", "rtf"), _readable),
    **dict.fromkeys(("docx", "pptx"), _office),
    **dict.fromkeys(("zip", "odt", "odp", "epub"), _zip),
    **dict.fromkeys(("doc", "ppt", "msg", "encrypted"), _compound),
    **dict.fromkeys(_OPENERS, _stream),
    **dict.fromkeys(IMAGES, _image),
}
