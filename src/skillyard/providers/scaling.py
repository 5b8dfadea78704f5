"""Fits a result's images into what model APIs and MCP clients take."""

import asyncio
import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillyard.providers.images import MAX_IMAGES, MAX_ORIGINAL_BYTES, Image, as_image
from skillyard.providers.results import ToolResult
from skillyard.sandbox.backend import Program
from skillyard.sandbox.functions import ConfinedFunction
from skillyard.sandbox.messages import Code
from skillyard.sandbox.pool import Pool
from skillyard.skills.call import Call
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillError

MAX_SIDE = 2000
"""Anthropic's limit once a conversation has over 20 images. For fewer it is 8,000 pixels."""
MAX_IMAGE_BYTES = 3_750_000
"""5 MB as base64, the least that a model API takes."""
MAX_RESULT_BYTES = 6_000_000
"""8 MB as base64. The TypeScript SDK closes its connection at a message of 10 MB."""

_SECONDS = 30
_CODE = Code(str(Path(__file__).resolve().parents[2]), "skillyard.sandbox.guest.pictures")
_SHRINK = SkillDefinition("shrink", "", sandbox_level="strict", memory_limit_mb=1536)


class ImageFitter:
    """A toolbox has one. It starts a worker only for an image that may be too large."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._shrink = ConfinedFunction(pool, Program("(images)", _CODE, (), builtin=True), "shrink", _SHRINK)

    async def fit(self, result: ToolResult) -> None:
        """Replaces the result's images with those to show, and says in its metadata what was changed."""
        chosen = result.images[:MAX_IMAGES]
        size = _share_of(chosen)
        fitted = [await self._fitted(image, size) for image in chosen]
        shown = [image for image in fitted if image]
        if scaled := sum(new is not None and new != old for new, old in zip(fitted, chosen, strict=True)):
            result.metadata["images_scaled"] = f"{scaled}. The files and handles hold them in full."
        if hidden := len(result.images) - len(shown):
            limits = f"{MAX_IMAGES} images, each sound and within {MAX_ORIGINAL_BYTES >> 20} MB"
            result.metadata["images_not_shown"] = f"{hidden}, since a result shows at most {limits}."
        result.images = shown

    async def _fitted(self, image: Image, size: int) -> Image | None:
        if len(image.data) <= size and not _may_have_too_many_pixels(image):
            return image
        if image.is_raster and len(image.data) <= MAX_ORIGINAL_BYTES:
            arguments = {"data": image.base64, "side": MAX_SIDE, "size": size}
            call = Call(_SHRINK, arguments, workspace=self._pool.spawner.workspace)
            with suppress(SkillError, TimeoutError):  # The skill has done its work, so its call stands.
                async with asyncio.timeout(_SECONDS):
                    smaller = as_image(await self._shrink.run(call))
                return smaller if smaller and len(smaller.data) <= size else None
        return None


def _share_of(images: Sequence[Image]) -> int:
    """The bytes that each may have. What the small ones leave goes to the others."""
    room, sizes = MAX_RESULT_BYTES, sorted(len(image.data) for image in images)
    for done, size in enumerate(sizes):
        if size > (share := room // (len(sizes) - done)):
            return min(share, MAX_IMAGE_BYTES)
        room -= size
    return MAX_IMAGE_BYTES


def _may_have_too_many_pixels(image: Image) -> bool:
    """Reads only a header, in Python. Pillow reads WebP's in C, so that is left to the worker."""
    from PIL.GifImagePlugin import GifImageFile
    from PIL.JpegImagePlugin import JpegImageFile
    from PIL.PngImagePlugin import PngImageFile

    readers: dict[str, Any] = {
        "image/png": PngImageFile,
        "image/jpeg": JpegImageFile,
        "image/gif": GifImageFile,
    }
    if image.mime_type not in readers:
        return image.is_raster
    try:
        return bool(max(readers[image.mime_type](io.BytesIO(image.data)).size) > MAX_SIDE)
    except Exception:  # Of many kinds, for a header that the worker could not read either.
        return False
