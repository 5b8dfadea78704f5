"""Turns a URL into text or a file."""

import hashlib
import mimetypes
import os
import re
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from skillyard import Context, SkillValidationError
from skillyard.catalog.web.client import Client
from skillyard.catalog.web.response import HTML_TYPES, Response

_MEDIA = ("image/", "audio/", "video/")


async def read(url: str, context: Context, markdown: bool, main_content: bool, raw: bool) -> dict[str, Any]:
    from skillyard.catalog.documents.detect import detect_type
    from skillyard.catalog.documents.reader import READABLE, read_document

    with TemporaryDirectory() as folder:
        async with Client(context) as client, client.open("GET", url) as response:
            await _require_success(client, response)
            file, kind = Path(folder, _name_of(response)), "binary"
            if response.is_text or not response.content_type.startswith(_MEDIA):
                await _write(
                    client, response, file, "max_response_mb" if response.is_text else "max_download_mb"
                )
                kind = detect_type(file)  # Servers often give the wrong type.
        found = {"url": response.url, "content_type": response.content_type}
        if kind in ("html", "xml", "md", "txt", "empty"):
            response.body = file.read_bytes()
            is_page = response.content_type in HTML_TYPES or (kind == "html" and not response.is_text)
            if raw or not is_page:
                return found | {"text": response.text}
            from skillyard.catalog.documents.html import read_html

            document = read_html(response.text, markdown, url=response.url, main_content=main_content)
        elif raw:
            raise SkillValidationError(
                f"{response.url} is not a page or text. Fetch it with content-fetcher.fetch, without raw."
            )
        elif kind in READABLE:
            document = read_document(file, markdown)
        else:
            # A worker can write only where its call says, and the type was not known when this one began.
            destination = f"downloads/{file.stem}-{os.urandom(3).hex()}{file.suffix}"
            file.unlink(missing_ok=True)
            saved: dict[str, Any] = await context.call(
                "content-fetcher.fetch", {"url": url, "destination": destination}
            )
            context.metadata["files"] = [saved["file"]]
            return saved
    return found | document.metadata | {"text": document.text}


async def save(url: str, destination: Path, context: Context) -> dict[str, Any]:
    from .media import describe

    async with Client(context) as client, client.open("GET", url) as response:
        await _require_success(client, response)
        await _write(client, response, destination, "max_download_mb")
    with destination.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {
        "url": response.url,
        "content_type": response.content_type,
        "file": str(destination),
        "bytes": destination.stat().st_size,
        "sha256": digest,
    } | describe(destination)


async def _require_success(client: Client, response: Response) -> None:
    if response.status >= 300:
        (await client.read(response)).require_success()


async def _write(client: Client, response: Response, path: Path, limit: str) -> None:
    with path.open("wb") as file:
        async for chunk in client.chunks(response, limit):
            file.write(chunk)


def _name_of(response: Response) -> str:
    """A harmless file name, though the server chose it."""
    disposition = response.head.content_disposition
    name = PurePosixPath((disposition and disposition.filename) or response.location.name)
    stem = re.sub(r"[^\w-]+", "-", name.stem).strip("-")[:50] or "file"
    suffix = name.suffix if re.fullmatch(r"\.[a-zA-Z0-9]{1,5}", name.suffix) else ""
    if response.content_type.startswith(_MEDIA) or not suffix:
        suffix = mimetypes.guess_extension(response.content_type) or suffix
    return stem + suffix
