"""`workspace.changes` and `workspace.undo`: the commands of those names, for the caller's own changes."""

import asyncio
from typing import Any, cast

from skillyard.sandbox.cancellation import to_its_end
from skillyard.sandbox.changes.history import ChangeHistory
from skillyard.sandbox.shell.sessions import Sessions
from skillyard.skills.call import Call, Context
from skillyard.skills.config import WORKSPACE_PACK
from skillyard.skills.errors import SkillPermissionError, SkillUnavailableError
from skillyard.skills.function import skill

_PATHS_IN_A_LIST = 20


class HistorySkills:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    @skill(
        read_only=True,
        examples=["What did that command change?", "Show the diff"],
        category=WORKSPACE_PACK,
        permissions=[WORKSPACE_PACK],
    )
    async def changes(self, context: Context, id: str | None = None) -> Any:
        """List your recent changes to the workspace, the newest first, or show one with its diff.

        Args:
            id: The `change_id` of a call. Leave it out for the list.
        """
        history = await self._history(cast(Call, context))
        if not id:
            listed = await asyncio.to_thread(history.list, context.user_id)
            return [change.to_dict(_PATHS_IN_A_LIST) for change in listed]
        change = await asyncio.to_thread(history.get, id, context.user_id)
        return change.to_dict() | {"diff": await asyncio.to_thread(history.diff, id, context.user_id)}

    @skill(
        examples=["Take back the last change", "Restore the deleted files"],
        timeout_seconds=600,
        category=WORKSPACE_PACK,
        permissions=[WORKSPACE_PACK],
    )
    async def undo(self, context: Context, id: str | None = None) -> dict[str, Any]:
        """Take back one of your changes to the workspace. A file that has changed since is left, and named.

        Args:
            id: The `change_id` of a call, or of an undo. Leave it out for your latest change.
        """
        call = cast(Call, context)
        history = await self._history(call)
        undone = (await to_its_end(lambda: history.undo(id or None, call.user_id))).to_dict()
        if undone["change_id"]:
            call.change = {key: undone[key] for key in ("change_id", "changes")}
            call.metadata |= call.change
        return undone

    async def _history(self, call: Call) -> ChangeHistory:
        if caller := call.bounded_by:
            # The record holds the earlier contents of files that it was never granted.
            raise SkillPermissionError(
                f"{caller.definition.name} is confined, so it cannot call {call.definition.name}."
            )
        if not (history := call.workspace.history):
            raise SkillUnavailableError("This workspace is temporary, so its changes are not recorded.")
        call.keep_out_of_cache()
        await self._sessions.close_background_changes(call)
        return history
