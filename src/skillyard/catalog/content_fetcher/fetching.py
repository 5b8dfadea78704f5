"""Turns a URL into text or a file."""

import hashlib
import mimetypes
import os
import re
import shutil
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from skillyard import Context, SkillError, SkillValidationError
from skillyard.toolkit.documents.detect import detect_type
from skillyard.toolkit.documents.html import read_html
from skillyard.toolkit.documents.reader import READABLE, read_document
from skillyard.toolkit.web.client import Client
from skillyard.toolkit.web.response import HTML_TYPES, Response

_MEDIA = ("image/", "audio/", "video/")
_UNSAFE, _SUFFIX = re.compile(r"[^\w-]+"), re.compile(r"\.[a-zA-Z0-9]{1,5}")


async def read(url: str, context: Context, markdown: bool, main_content: bool, raw: bool) -> dict[str, Any]:
    with TemporaryDirectory() as folder:
        async with Client(context) as client, client.open("GET", url) as response:
            await _require_success(client, response)
            file = Path(folder, _name_of(response))
            limit = "max_response_mb" if response.is_text else "max_download_mb"
            is_media = response.content_type.startswith(_MEDIA) and not response.is_text
            if not (is_media and raw):
                await _write(client, response, file, limit)
        kind = "binary" if is_media else detect_type(file)  # Servers often give the wrong type.
        found = {"url": response.url, "content_type": response.content_type}
        if kind in ("html", "xml", "md", "txt", "empty"):
            response.body = file.read_bytes()
            is_page = response.content_type in HTML_TYPES or (kind == "html" and not response.is_text)
            if raw or not is_page:
                return found | {"text": response.text}
            document = read_html(response.text, markdown, url=response.url, main_content=main_content)
        elif raw:
            raise SkillValidationError(
                f"{response.url} is not a page or text. Fetch it with content-fetcher.fetch, without raw."
            )
        elif kind in READABLE:
            try:
                document = read_document(file, markdown, ocr_seconds=0)
            except SkillError as error:
                raise type(error)(
                    f"{error.message} First save it with destination, then use extract_text."
                ) from None
        else:
            return await _save_by_second_call(url, file, response.content_type, context) | found
    return found | document.metadata | {"text": document.text}


async def _save_by_second_call(url: str, file: Path, media_type: str, context: Context) -> dict[str, Any]:
    """A worker can write only where its call says, and the type was not known when this one began.

    So a second call saves the file. It gets it through the cache folder, since a link may work only once.
    """
    by_type = (media_type.startswith(_MEDIA) or not file.suffix) and mimetypes.guess_extension(media_type)
    name = f"{file.stem}-{os.urandom(3).hex()}{by_type or file.suffix}"
    handover = _handover_file(url, name, context)
    try:
        if handover:
            shutil.move(file, handover)
        saved: dict[str, Any] = await context.call(
            "content-fetcher.fetch", {"url": url, "destination": f"downloads/{name}"}
        )
    finally:
        if handover:
            handover.unlink(missing_ok=True)
    context.metadata["files"] = [saved["file"]]
    return saved


def _handover_file(url: str, name: str, context: Context) -> Path | None:
    key = hashlib.sha256(f"{name} {url}".encode()).hexdigest()
    return context.cache_folder and context.cache_folder / key


async def save(url: str, destination: Path, context: Context) -> dict[str, Any]:
    from .media import describe

    found = {"url": url, "content_type": ""}
    if (handover := _handover_file(url, destination.name, context)) and handover.exists():
        shutil.copyfile(handover, destination)
    else:
        async with Client(context) as client, client.open("GET", url) as response:
            await _require_success(client, response)
            await _write(client, response, destination, "max_download_mb")
        found = {"url": response.url, "content_type": response.content_type}
    with destination.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    saved = {"file": str(destination), "bytes": destination.stat().st_size, "sha256": digest}
    return found | saved | describe(destination)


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
    stem = _UNSAFE.sub("-", name.stem).strip("-")[:50] or "file"
    return stem + (name.suffix if _SUFFIX.fullmatch(name.suffix) else "")
