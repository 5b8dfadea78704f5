"""Makes an image smaller. It runs in a worker, since a skill chose the bytes that the decoders read."""

import base64
import io
import math

from PIL import Image, ImageOps

_LEAST_SIDE = 16


def shrink(data: str, side: int, size: int) -> dict[str, str]:
    """An image of at most `side` pixels each way and `size` bytes. Its data is base64, in and out."""
    Image.MAX_IMAGE_PIXELS = None  # The worker's memory limit bounds it.
    original = base64.b64decode(data)
    with Image.open(io.BytesIO(original), formats=["PNG", "JPEG", "GIF", "WEBP"]) as opened:
        if max(opened.size) <= side and len(original) <= size:
            return {"mime_type": Image.MIME[opened.format or ""], "data": data}
        is_photo = opened.format in ("JPEG", "MPO")
        opened.draft(None, (side, side))
        picture = ImageOps.exif_transpose(opened)
    if picture.mode.startswith("I"):  # Sixteen bits of grey, which `convert` would clip to white.
        picture = picture.point(lambda level: level / 256).convert("L")
    if picture.mode not in ("L", "RGB", "RGBA") or "transparency" in picture.info:
        picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    picture.thumbnail((side, side))
    # PNG keeps the text and lines of a chart or a screenshot sharp.
    if not is_photo and len(encoded := _encoded(picture, "PNG")) <= size:
        return {"mime_type": "image/png", "data": base64.b64encode(encoded).decode()}
    if picture.mode == "RGBA":
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
    while len(encoded := _encoded(picture, "JPEG")) > size and side > _LEAST_SIDE:
        side = int(max(picture.size) * 0.95 * math.sqrt(size / len(encoded)))
        picture.thumbnail((side, side))
    return {"mime_type": "image/jpeg", "data": base64.b64encode(encoded).decode()}


def _encoded(picture: Image.Image, kind: str) -> bytes:
    picture.save(file := io.BytesIO(), kind, quality=85, compress_level=3)
    return file.getvalue()
