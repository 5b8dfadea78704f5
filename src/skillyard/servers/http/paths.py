"""The routes under /toolfs."""

from typing import Any
from urllib.parse import quote

from skillyard.core.executor import SkillExecutor
from skillyard.servers.http.confirmation import confirmer
from skillyard.servers.http.exchange import CALL_ID_HEADER, Reply, Request
from skillyard.servers.http.intake import retry_after
from skillyard.skills import jsonvalue
from skillyard.skills.errors import SkillError
from skillyard.toolfs import ToolFS

MAX_LISTED_IDS = 200
"""Proxies refuse an answer whose headers pass 4 KB."""


class PathRoutes:
    def __init__(self, toolfs: ToolFS, executor: SkillExecutor) -> None:
        self._toolfs, self._executor = toolfs, executor

    async def read(self, request: Request) -> Reply:
        path, written = request.path, request.scope.get("raw_path")
        if written is None or b"%" in written:
            # The dispatcher takes a path as it was written, and refuses an escaped slash.
            path = written.decode("latin-1") if written and b"%2f" in written.lower() else quote(path)
        if query := request.scope["query_string"]:
            path += "?" + (query.decode() if query.isascii() else quote(query, safe="%&=+"))
        answer = await self._toolfs.read(path, request.user_id, confirm=confirmer(self._executor, request))
        headers = [(CALL_ID_HEADER, b"%d" % answer.call_id)] if answer.call_id else []
        if answer.error:
            headers += retry_after(answer.error)
        return Reply(jsonvalue.encode_output(answer, request.path), answer.status, headers)

    async def execute(self, request: Request) -> Reply:
        confirm = confirmer(self._executor, request)
        answer = await self._toolfs.execute(request.json(), request.user_id, confirm=confirm)
        call_ids = [b"%d" % result.call_id for result in answer["results"][:MAX_LISTED_IDS]]
        return Reply(
            jsonvalue.encode_output(answer, "An operation"), 200, [(CALL_ID_HEADER, b", ".join(call_ids))]
        )

    async def mounts(self, request: Request) -> Reply:
        return Reply(jsonvalue.encode(self._toolfs.skills()))


def path_error(error: SkillError) -> dict[str, Any]:
    return {"success": False, "result": None, "metadata": {}, "error": error.with_code}
