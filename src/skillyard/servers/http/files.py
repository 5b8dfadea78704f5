"""The routes under /v1/files: the caller's workspace, as bytes."""

import asyncio
import errno
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from time import monotonic
from typing import Any

from starlette.datastructures import QueryParams
from starlette.responses import FileResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from skillyard.core.call import OK, Ending
from skillyard.core.transfers import DELETE, DOWNLOAD, UPLOAD, Quota, Upload, UserFiles
from skillyard.runtime import Runtime
from skillyard.sandbox.cancellation import to_its_end
from skillyard.sandbox.changes.history import Change, listing
from skillyard.servers.http.exchange import Refusal, Reply, Request
from skillyard.skills import jsonvalue
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.errors import (
    SkillLimitError,
    SkillPermissionError,
    SkillUnavailableError,
    SkillValidationError,
)
from skillyard.skills.places import pinned

FILES = "/v1/files/"
PAGE_SIZE = 5000
MAX_TRANSFERS = 16
"""For each user at once, since each holds descriptors for as long as its client likes."""
# Whatever the file holds, no browser may run it as a page of this origin, or load it into another's.
_DOWNLOAD_HEADERS = {
    "x-content-type-options": "nosniff",
    "content-security-policy": "sandbox; default-src 'none'",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class _Download(FileResponse):
    chunk_size = MEGABYTE


class FileRoutes:
    """Streams bytes between requests and `UserFiles`, and owns the quotas and the count of transfers."""

    def __init__(self, runtime: Runtime, is_on: bool) -> None:
        self._runtime, self.is_on = runtime, is_on
        self._quotas: dict[str, Quota] = {}
        self._transfers: Counter[str | None] = Counter()

    async def read(self, request: Request) -> ASGIApp:
        started, files = monotonic(), self._files(request)
        path = await asyncio.to_thread(files.find, _name(request))
        if os.path.isdir(path):
            return await _page(files, path, request)
        with ExitStack() as held:
            held.enter_context(self._transfer(request.user_id))
            try:
                unchanging = held.enter_context(pinned(path))
                if not os.path.isfile(unchanging):  # To open a pipe that has taken its place would hang.
                    raise OSError(errno.EINVAL, "it is no longer a file")
                os.close(os.open(unchanging, os.O_RDONLY))
            except OSError as error:
                raise SkillPermissionError(f"{_name(request)!r} cannot be read: {error.strerror}.") from error
            name = os.fsencode(os.path.basename(path)).decode(errors="replace")
            response = _Download(
                unchanging, 200, _DOWNLOAD_HEADERS, "application/octet-stream", filename=name
            )
            self._record(DOWNLOAD, request, started, None)
            return partial(_send, response, held.pop_all())

    async def write(self, request: Request) -> Reply:
        started, files = monotonic(), self._files(request)
        if request.headers.get(b"content-type", b"").lower().startswith(b"multipart/form-data"):
            raise SkillValidationError(
                "The body is a form, whose framing would be stored in the file. Send the file's own bytes, "
                "as `curl -T FILE` does."
            )
        quota = self._quotas.setdefault(
            files.root, Quota(files.workspace, self._runtime.config.workspace_quota_mb)
        )
        declared = request.headers.get(b"content-length", b"")
        may_replace = request.headers.get(b"if-none-match") != b"*"
        with self._transfer(request.user_id), _too_large_as_413():
            size = int(declared) if declared.isdigit() else 0
            upload = await asyncio.to_thread(files.upload, _name(request), quota, size)
            try:
                is_new = not os.path.lexists(upload.path)
                if not (is_new or may_replace):
                    raise Refusal(412, SkillValidationError(f"{_name(request)!r} already exists."))
                await _receive_into(upload, request)
                change = await to_its_end(partial(upload.finish, may_replace))
            finally:
                await to_its_end(upload.close)
        self._record(UPLOAD, request, started, change)
        facts = {"path": os.path.relpath(upload.path, files.root), "size": upload.size}
        return Reply(jsonvalue.encode(facts | _described(change)), 201 if is_new else 200)

    async def delete(self, request: Request) -> Reply:
        started = monotonic()
        change = await to_its_end(partial(self._files(request).delete, _name(request)))
        self._record(DELETE, request, started, change)
        return Reply(jsonvalue.encode(_described(change)))

    def _files(self, request: Request) -> UserFiles:
        if not self.is_on:
            raise SkillPermissionError(
                "This server offers no files, since its program has named no workspace. Set `workspace`."
            )
        return UserFiles(self._runtime.executor.workspaces.of(request.user_id), request.user_id)

    @contextmanager
    def _transfer(self, user_id: str | None) -> Iterator[None]:
        if self._transfers[user_id] >= MAX_TRANSFERS:
            error = SkillUnavailableError(f"You have {MAX_TRANSFERS} transfers open. Wait for one to end.")
            raise Refusal(429, error, [(b"retry-after", b"1")])
        self._transfers[user_id] += 1
        try:
            yield
        finally:
            self._transfers[user_id] -= 1

    def _record(self, name: str, request: Request, started: float, change: Change | None) -> None:
        ending = Ending(name, request.user_id, OK, (monotonic() - started) * 1000)
        ending.change_id = change.id if change else None
        if audit := self._runtime.executor.audit:
            audit.add_ending(ending)


def _name(request: Request) -> str:
    return request.path[len(FILES) :]


async def _receive_into(upload: Upload, request: Request) -> None:
    """The pieces are gathered, since each write costs a change of threads."""
    gathered = bytearray()
    async for piece in request.pieces:
        gathered += piece
        if len(gathered) >= MEGABYTE:
            await to_its_end(partial(upload.write, bytes(gathered)))
            gathered.clear()
    await to_its_end(partial(upload.write, bytes(gathered)))


@contextmanager
def _too_large_as_413() -> Iterator[None]:
    try:
        yield
    except SkillLimitError as error:
        raise Refusal(413, error) from None


async def _send(response: ASGIApp, held: ExitStack, scope: Scope, receive: Receive, send: Send) -> None:
    with held:
        # A server that is told a path would open it after it has been let go.
        await response({**scope, "extensions": {}}, receive, send)


async def _page(files: UserFiles, folder: str, request: Request) -> Reply:
    offset = QueryParams(request.scope["query_string"]).get("offset", "0")
    if not (offset.isdecimal() and len(offset) < 12):
        raise SkillValidationError("offset must be a whole number, such as the last answer's next_offset.")
    entries, has_more = await asyncio.to_thread(files.entries, folder, int(offset), PAGE_SIZE)
    page = {"entries": entries, "next_offset": int(offset) + PAGE_SIZE if has_more else None}
    path = os.fsencode(os.path.relpath(folder, files.root)).decode(errors="replace")
    return Reply(jsonvalue.encode({"path": path} | page))


def _described(change: Change | None) -> dict[str, Any]:
    return {"change_id": change and change.id, **listing(change.changes if change else [])}
