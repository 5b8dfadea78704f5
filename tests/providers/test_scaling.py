import io
import random

import pytest
from PIL import Image
from providers.samples import giving

from skillyard import OutputPath


def encoded(picture, kind, **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return {"mime_type": f"image/{kind}", "data": file.getvalue()}


def opened(image):
    picture = Image.open(io.BytesIO(image.data))
    assert Image.MIME[picture.format] == image.mime_type
    return picture


async def test_three_large_images_fit_one_message_of_the_typescript_sdk(toolbox_with, workspace):
    noise = Image.frombytes("RGB", (1000, 1000), random.Random(1).randbytes(3_000_000))
    original = encoded(noise, "png", compress_level=0)["data"]

    async def draw(outputs: list[OutputPath]) -> None:
        """Draw."""
        for output in outputs:
            output.write_bytes(original)

    result = await (await toolbox_with(draw)).call("draw", {"outputs": ["a.png", "b.png", "c.png"]})
    assert [opened(image).size for image in result.images] == [(1000, 1000)] * 3
    assert sum(len(image.base64) for image in result.images) <= 8_000_000
    assert result.metadata["images_scaled"].startswith("3.")
    assert (workspace / "a.png").read_bytes() == original


@pytest.mark.parametrize(
    ("kind", "mode", "fill", "grey"),
    [("png", "P", 0, 0), ("png", "I;16", 32768, 128), ("jpeg", "L", 90, 90), ("webp", "RGB", "white", 255)],
)
async def test_an_image_with_too_many_pixels_keeps_its_shape_and_shade(toolbox_with, kind, mode, fill, grey):
    tall = encoded(Image.new(mode, (90, 9000), fill), kind)
    (image,) = (await (await toolbox_with(giving(tall))).call("give")).images
    assert opened(image).size == (20, 2000)
    assert opened(image).convert("L").getpixel((5, 5)) == pytest.approx(grey, abs=2)


async def test_a_photo_that_was_taken_on_its_side_stays_upright(toolbox_with):
    (exif := Image.Exif())[274] = 6
    photo = encoded(Image.new("RGB", (4000, 100)), "jpeg", exif=exif)
    (image,) = (await (await toolbox_with(giving(photo))).call("give")).images
    assert opened(image).size == (50, 2000)
