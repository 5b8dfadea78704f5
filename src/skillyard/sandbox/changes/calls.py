"""Tells a call what its worker changed. Scripts, functions, WASM skills and sessions all end here."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from time import monotonic
from typing import TYPE_CHECKING, Any

from skillyard.sandbox.cancellation import to_its_end
from skillyard.sandbox.changes.history import MAX_LISTED, Change, ChangeHistory, listing
from skillyard.sandbox.changes.recorder import Refused
from skillyard.skills.call import Call
from skillyard.skills.errors import SkillError, SkillLimitError

if TYPE_CHECKING:
    from skillyard.sandbox.process import Process

_QUICK_BYTES = 20_000
"""A shorter journal is read at once, since handing it to a thread would take longer."""


def note_change(call: Call, change: Change | None, left: dict[str, str] | None = None) -> None:
    """Name the change in the call's result or error, and in its audit record."""
    if not change:
        return
    call.change = {"change_id": change.id, **listing(change.changes)}
    if change.status == "rolled_back" or left:
        call.change["rolled_back"] = True
    if left:
        call.change["not_rolled_back"] = [{"path": path, "reason": why} for path, why in left.items()]
    call.metadata |= call.change


def note_nested(call: Call, nested: Sequence[Mapping[str, Any]]) -> None:
    """Add the changes of its nested calls, from their metadata. One undo takes them all back."""
    own = {} if "change_ids" in call.change else call.change  # Or an earlier attempt has added them.
    call.change = {**own, **combined([*nested, own] if own else nested, call.workspace.history, call.user_id)}
    call.metadata |= call.change


def combined(
    parts: Sequence[Mapping[str, Any]], history: ChangeHistory | None, user_id: str | None
) -> dict[str, Any]:
    """Makes one change of those of several calls, and gives its metadata from that of each."""
    if not parts:
        return {}
    ids = list(dict.fromkeys(one for part in parts for one in part.get("change_ids", [part["change_id"]])))
    if history:
        history.join(ids, user_id)
    listed = [change for part in parts for change in part["changes"]]
    merged = {"change_id": ids[-1], "changes": listed[:MAX_LISTED], "change_ids": ids}
    more = len(listed[MAX_LISTED:]) + sum(part.get("changes_not_listed", 0) for part in parts)
    return merged | {"changes_not_listed": more} if more else merged


async def conclude(process: "Process", call: Call, *, roll_back: bool = False) -> None:
    """For a worker that has ended. What its supervisor left open, since it was stopped, is rolled back."""
    change_id, process.change_id = process.change_id, ""
    await _conclude(change_id, call, roll_back)


async def _conclude(change_id: str, call: Call, roll_back: bool = False) -> None:
    if not (change_id and (history := call.workspace.history)):
        return
    if not roll_back and (change := history.finished_if_small(change_id, _QUICK_BYTES)):
        note_change(call, change)
    else:
        await to_its_end(lambda: note_change(call, *history.conclude(change_id, roll_back=roll_back)))


async def checkpoint(process: "Process", call: Call | None, title: str = "") -> None:
    """Close a long-lived worker's change and start the next. It costs nothing if nothing has changed.

    With no call, the change is only filed. Raises `SkillLimitError` if a change was refused for lack of room.
    """
    closed = await process.checkpoint(title)
    if call and call.workspace.history:
        await _conclude(closed.change_id, call)
        if closed.refusal:
            raise SkillLimitError(closed.refusal)


@asynccontextmanager
async def recording_unwatched(call: Call) -> AsyncIterator[None]:
    """For a guest whose changes pass no broker. What it may change is copied whole before it runs."""
    paths = call.grants.write if call.grants else []
    if not (paths and (history := call.workspace.history)):
        yield
        return
    recorder = history.recorder(call.user_id, call.definition.name)

    def keep_all() -> None:
        for path in filter(recorder.recording.covers, paths):
            recorder.before_unwatched_changes(path)
        recorder.stays_alive_for(call.attempt.deadline - monotonic())

    is_stopped = True
    try:
        await to_its_end(keep_all)
        yield
        is_stopped = False
    except Refused as refusal:
        raise SkillLimitError(str(refusal.strerror)) from None
    except SkillError as error:
        is_stopped = error.code in ("limit_exceeded", "timeout")
        raise
    finally:
        await to_its_end(lambda: note_change(call, *history.end(recorder, roll_back=is_stopped)))
