"""The routes under /v1/changes: what the caller's calls have done to the workspace, and the way back."""

import asyncio
from functools import partial

from skillyard.core.call import OK, Ending
from skillyard.runtime import Runtime
from skillyard.sandbox.cancellation import to_its_end
from skillyard.sandbox.changes.history import ChangeHistory
from skillyard.servers.http.exchange import Reply, Request
from skillyard.skills import jsonvalue
from skillyard.skills.errors import SkillNotFoundError

CHANGES = "/v1/changes/"
LISTED_CHANGES = 100
LISTED_PATHS = 20
"""Of each change in a listing. A change by itself names them all."""
MAX_DIFF_LENGTH = 1_000_000


class ChangeRoutes:
    def __init__(self, runtime: Runtime) -> None:
        self._executor = runtime.executor

    async def show(self, request: Request) -> Reply:
        history, user_id = self._history(request), request.user_id
        if not (change_id := request.path[len(CHANGES) :]):
            changes = await asyncio.to_thread(history.list, user_id, LISTED_CHANGES)
            return Reply(jsonvalue.encode({"changes": [change.to_dict(LISTED_PATHS) for change in changes]}))
        change = await asyncio.to_thread(history.get, change_id, user_id)
        diff = await asyncio.to_thread(history.diff, change_id, user_id)
        shown = {"diff": diff[:MAX_DIFF_LENGTH], "diff_is_cut": len(diff) > MAX_DIFF_LENGTH}
        return Reply(jsonvalue.encode(change.to_dict() | shown))

    async def undo(self, request: Request) -> Reply:
        change_id, _, action = request.path[len(CHANGES) :].partition("/")
        if action != "undo":
            raise SkillNotFoundError(f"To take a change back, POST to {CHANGES}ID/undo.")
        undone = await to_its_end(partial(self._history(request).undo, change_id, request.user_id))
        if audit := self._executor.audit:
            audit.add_ending(Ending("(undo)", request.user_id, OK, change_id=undone.change_id))
        return Reply(jsonvalue.encode(undone.to_dict()))

    def _history(self, request: Request) -> ChangeHistory:
        if history := self._executor.workspaces.of(request.user_id).history:
            return history
        raise SkillNotFoundError("This server keeps no changes.")
