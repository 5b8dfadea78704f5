"""Reads the text in pictures, on this machine, with the models that come in RapidOCR's package."""

import io
import os
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillyard import SkillLimitError, SkillValidationError

from .blocks import Block, Document, Page
from .ocr_struck import with_struck_marked
from .pieces import Piece
from .reading_order import blocks_of
from .render import render

if TYPE_CHECKING:
    from PIL.Image import Image

# ONNX Runtime reads this as it loads. A warm interpreter imports what its workers imported, in the same
# order, so this must be set by a module that is complete before the library is asked for.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

OCR_SECONDS = 240
"""How long OCR may go on in one document, unless the caller says otherwise."""
PAGE_PIXELS = 2_800_000
"""How finely a page is read. A4 then has 170 pixels to the inch."""
MAX_PIXELS = 150_000_000

_FORMATS = ("PNG", "JPEG", "GIF", "TIFF", "WEBP", "BMP", "AVIF")
_LEAST_CONFIDENCE = 0.75
_SMALLEST_SIDE = 16
_SAMPLED_LINES = 5


class Ocr:
    """Reads the scanned pages of one document and its attachments, until their time is used up."""

    def __init__(
        self, seconds: float, threads: int, progress: Callable[[int, int, str], None] | None
    ) -> None:
        self.is_on = seconds > 0
        self._deadline = time.monotonic() + seconds
        self._threads, self._progress = max(threads, 1), progress

    def fill(
        self, document: Document, markdown: bool, pictures_of: Callable[[Page], Iterator["Image"]]
    ) -> None:
        """Read the pages that `document.scans` names, and say in its metadata how that went."""
        metadata = document.metadata
        for at, page in enumerate(document.pages):
            if page.number not in document.scans or not self.is_on:
                continue
            if time.monotonic() > self._deadline:
                metadata.setdefault("pages_not_read", []).append(page.number or 1)
                continue
            blocks: list[Block] = []
            for picture in pictures_of(page):
                pieces, illegible = _recognise(picture, self._threads)
                blocks += blocks_of(pieces)
                if illegible:
                    metadata["illegible_lines_left_out"] = (
                        metadata.get("illegible_lines_left_out", 0) + illegible
                    )
                if pieces and metadata.get("pictures_left_out"):
                    metadata["pictures_left_out"] -= 1
                if time.monotonic() > self._deadline:
                    break
            # A scan's page may have a few words of its own, such as a stamp. OCR sees those too.
            if len(text := render(blocks, markdown)) > len(page.text):
                document.pages[at] = page._replace(text=text)
                document.recognised.add(document.pages[at])
                metadata.setdefault("pages_read_by_ocr", []).append(page.number or 1)
            if self._progress:
                self._progress(at + 1, len(document.pages), "pages read by OCR")
        if metadata.get("pictures_left_out") == 0:
            del metadata["pictures_left_out"]


def open_picture(source: Path | bytes, name: str) -> "Image":
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"):  # Pillow warns of sizes that scanners do make.
            picture = Image.open(source if isinstance(source, Path) else io.BytesIO(source), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise _too_large(name) from None
    except (OSError, ValueError, SyntaxError):
        raise SkillValidationError(
            f"{name} is damaged, or in a form that cannot be read. Save it as PNG."
        ) from None
    return picture


def _too_large(name: str) -> SkillLimitError:
    return SkillLimitError(f"{name} has more than {MAX_PIXELS:,} pixels. Scale it down.")


def as_shown(picture: "Image", name: str, frame: int = 0) -> "Image":
    """In grey on white, turned as its camera says, and with square pixels, which a fax does not have."""
    from PIL import Image, ImageOps

    try:
        picture.seek(frame)
        if picture.width * picture.height > MAX_PIXELS:
            raise _too_large(name)
        picture.draft("L", (2000, 2000))
        across, down = map(float, picture.info.get("dpi", (1, 1)))
        picture = ImageOps.exif_transpose(picture)
        if picture.mode.startswith("I"):  # Of 16 bits, which a plain conversion would clip to white
            picture = picture.convert("I").point(lambda value: value / 256)
        if picture.has_transparency_data:
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
        picture = picture.convert("L")
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise SkillValidationError(f"{name} is damaged: {error}. Save or download it again.") from None
    if 0 < down * 1.5 < across < down * 3:
        return picture.resize((picture.width, round(picture.height * across / down)))
    return picture


@cache
def _engine(threads: int) -> Any:
    # As it loads, ONNX Runtime warns on standard error that the sandbox hides graphics cards.
    with open(os.devnull, "wb") as nowhere, open(os.dup(2), "wb") as standard_error:
        os.dup2(nowhere.fileno(), 2)
        try:
            import_module("onnxruntime").set_default_logger_severity(3)
        finally:
            os.dup2(standard_error.fileno(), 2)
    from rapidocr import RapidOCR, main

    # Named outright, since RapidOCR would download a model that it looked for and did not find.
    models = Path(main.__file__).parent / "models"
    return RapidOCR(
        params={
            "Global.log_level": "critical",
            "Global.use_preprocess_img": False,
            "Global.text_score": 0,
            "Global.return_word_box": True,
            "Global.use_cls": False,  # It turns single lines over, and at times wrongly. We turn the page.
            "Det.model_path": str(models / "PP-OCRv6_det_small.onnx"),
            "Rec.model_path": str(models / "PP-OCRv6_rec_small.onnx"),
            "Rec.rec_batch_num": 1,  # A batch is padded to its longest line.
            "EngineConfig.onnxruntime.intra_op_num_threads": threads,
            "EngineConfig.onnxruntime.inter_op_num_threads": 1,
        }
    )


def _recognise(picture: "Image", threads: int) -> tuple[list[Piece], int]:
    """The picture's lines where they stand when it is upright, and how many more could not be read."""
    import numpy as np
    from PIL import ImageOps

    darkest, lightest = picture.getextrema()
    if min(picture.size) < _SMALLEST_SIDE or darkest == lightest:
        return [], 0
    engine = _engine(threads)
    from rapidocr.utils.process_img import get_rotate_crop_image

    # A long strip, such as a till receipt, gets as many pixels as a page.
    scale = min((PAGE_PIXELS / (picture.width * picture.height)) ** 0.5, 1)
    picture = picture.resize((max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)))
    # The detector enlarges a picture until its shorter side has 736 pixels, however long the other gets.
    picture = ImageOps.expand(
        picture, (0, 0, *(max(736 - side, 0) for side in picture.size)), int(np.median(np.asarray(picture)))
    )
    pixels = np.asarray(picture.convert("RGB"))
    boxes = engine(pixels, use_det=True, use_rec=False)
    if getattr(boxes, "boxes", None) is None or not len(boxes.boxes):
        return [], 0
    # As complex numbers with y upward, so that turning the page is one multiplication.
    corners = boxes.boxes[..., 0] - 1j * boxes.boxes[..., 1]
    along, down = corners[:, 1] - corners[:, 0], corners[:, 3] - corners[:, 0]
    is_sideways = abs(down).sum() > abs(along).sum()
    if is_sideways:
        boxes.boxes, along, down = np.roll(boxes.boxes, -1, axis=1), down, along
    strips = [get_rotate_crop_image(pixels, box.astype(np.float32)) for box in boxes.boxes]
    # The library stands a tall strip on its side, even that of a lone digit.
    strips = [
        np.rot90(strip, -1) if abs(d) >= 1.5 * abs(a) else strip
        for strip, a, d in zip(strips, along, down, strict=True)
    ]

    def read(chosen: list[Any], turn_over: bool) -> Any:
        return engine.recognize_txt(
            [np.ascontiguousarray(np.rot90(strip, 2 * turn_over)) for strip in chosen]
        )

    longest = sorted(strips, key=lambda strip: -strip.shape[1] / strip.shape[0])[:_SAMPLED_LINES]
    sample = [strip[:, : strip.shape[0] * 8] for strip in longest]
    is_upside_down = sum(read(sample, True).scores) > sum(read(sample, False).scores)
    found = read(strips, is_upside_down)
    direction = (along * abs(along)).sum() * (-1 if is_upside_down else 1)
    centres = corners.mean(axis=1) * abs(direction) / direction
    marked = map(with_struck_marked, found.txts, found.imgs, found.word_results)
    pieces = [
        Piece(centre.real - width / 2, centre.real + width / 2, centre.imag, height * 0.8, shown.strip())
        for centre, width, height, text, shown, score in zip(
            centres, abs(along), abs(down), found.txts, marked, found.scores, strict=True
        )
        # A speck or a page's edge is easily taken for one letter.
        if text.strip(" ,.") and score >= (_LEAST_CONFIDENCE if len(text) > 1 or text.isdigit() else 0.95)
    ]
    # For letters that it does not know, the model gives spaces, and is sure of them.
    lines = zip(found.txts, found.scores, abs(along) / abs(down), strict=True)
    illegible = sum(
        int(length > 2 and (score < _LEAST_CONFIDENCE or len(text.replace(" ", "")) < 0.6 * length))
        for text, score, length in lines
    )
    return pieces, illegible
