"""Lets the console show a picture that a call has written. It is no way to read any other file."""

import asyncio
import os
from contextlib import suppress

from starlette.datastructures import QueryParams

from skillyard.core.call import OK, Ending
from skillyard.core.executor import SkillExecutor
from skillyard.observe.history import KEPT_CALLS
from skillyard.servers.http.exchange import Reply, Request
from skillyard.skills import jsonvalue
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.disk import open_file
from skillyard.skills.errors import SkillNotFoundError

PICTURE = "/v1/picture"
MAX_PICTURE_MB = 16
_TYPES = {".png": "image/png", ".svg": "image/svg+xml"}


class Pictures:
    def __init__(self, executor: SkillExecutor) -> None:
        self._written: dict[tuple[str | None, str], tuple[int, ...]] = {}
        executor.observers.on_end.append(self._note)

    async def get(self, request: Request) -> Reply:
        path = QueryParams(request.scope["query_string"]).get("path", "")
        state = self._written.get((request.user_id, path))
        if not (data := await asyncio.to_thread(_read, path, state) if state else None):
            raise SkillNotFoundError(
                f"No recent call of yours wrote a PNG or SVG of up to {MAX_PICTURE_MB} MB there, "
                "or it has changed since."
            )
        return Reply(jsonvalue.encode({"mime_type": _type_of(path), "data": data}))

    def _note(self, ending: Ending) -> None:
        if ending.call and ending.call.files and ending.outcome == OK and not ending.parent:
            for path in filter(_type_of, ending.call.files.outputs):
                self._written.pop(key := (ending.user_id, path), None)
                with suppress(OSError):
                    if (status := os.lstat(path)).st_size <= MAX_PICTURE_MB * MEGABYTE:
                        self._written[key] = _state(status)
                if len(self._written) > KEPT_CALLS:
                    del self._written[next(iter(self._written))]


def _type_of(path: str) -> str | None:
    return _TYPES.get(os.path.splitext(path)[1].lower())


def _state(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_dev, status.st_ino, status.st_ctime_ns


def _read(path: str, state: tuple[int, ...]) -> bytes | None:
    with suppress(OSError, ValueError), open_file(path) as file:
        data = file.read(state[0])
        if _state(os.fstat(file.fileno())) == state:
            return data
    return None
