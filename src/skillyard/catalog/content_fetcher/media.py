"""What an image, audio or video file says of itself."""

from contextlib import suppress
from pathlib import Path
from typing import Any


def describe(path: Path) -> dict[str, Any]:
    """Nothing for a file of another kind, or a damaged one: it has been saved all the same."""
    for reader in (_image, _recording):
        with suppress(Exception):  # Both libraries let all kinds of errors out of a broken file.
            return {name: value for name, value in reader(path).items() if value}
    return {}


def _image(path: Path) -> dict[str, Any]:
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # Only the header is read.
    with Image.open(path) as image:
        return {"format": (image.format or "").lower(), "width": image.width, "height": image.height}


def _recording(path: Path) -> dict[str, Any]:
    from tinytag import TinyTag

    with path.open("rb") as file:
        tags = TinyTag.get(file_obj=file)
    return {
        "duration_seconds": round(tags.duration or 0, 3),
        "sample_rate": tags.samplerate,
        "channels": tags.channels,
        "title": tags.title,
        "artist": tags.artist,
        "album": tags.album,
    }
