"""Keeps the open shell sessions: bounded in number, ended when idle, and in step with the secrets."""

import asyncio
import os
import shutil
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from skillyard.sandbox.backend import Program
from skillyard.sandbox.changes.calls import checkpoint
from skillyard.sandbox.git.credentials import configs_with_credentials
from skillyard.sandbox.messages import Environment
from skillyard.sandbox.names import OBEYED_NAMES
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.shell.session import Session, SessionStart
from skillyard.skills.call import Call
from skillyard.skills.definition import MEGABYTE, SkillDefinition
from skillyard.skills.errors import SkillLimitError, SkillUnavailableError

_MAX_REMEMBERED_ENDINGS = 1000
_SECONDS_TO_REST = 2
_FRESH_START = "Its folder, variables, /tmp and background processes are gone."


class SessionKey(NamedTuple):
    user_id: str | None
    workspace: str
    name: str
    pack: str
    caller: str
    """The confined skill that makes the calls, if one does. It must not get into the user's own session."""


@dataclass(eq=False)
class OpenSession:
    """A place for one session, which the calls with its key take in turn."""

    session: Session | None = None
    setup: object = None
    """What it was started with. If that changes, it is started again."""
    environment: Environment | None = None
    protected: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The protected files that its sandbox knows of, or that it wrote itself, each with its identity."""
    outer_git_folders: list[str] = field(default_factory=list)
    """Those of a repository above the workspace, which no search for secrets covers."""
    version: object = None
    """The workspace's `quick_version` when `protected` was last found complete."""
    cancelled_output: dict[str, str] | None = None
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    calls: int = 0
    last_used: float = field(default_factory=time.monotonic)


@cache
def find_bash() -> str:
    if os.name != "posix" or not (found := shutil.which("bash", path=os.defpath) or shutil.which("bash")):
        raise SkillUnavailableError("The shell needs bash on Linux or macOS. Install it, and put it on PATH.")
    return os.path.realpath(found)


class Sessions:
    """Owns every session of a runtime. They do not count against `max_workers`, since they mostly wait."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self._config = pool, pool.config
        self._open: dict[SessionKey, OpenSession] = {}
        self._why_ended: dict[SessionKey, str] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._ending: set[Session] = set()
        self._last_used: OpenSession | None = None

    @asynccontextmanager
    async def use(
        self, key: SessionKey, program: Program, call: Call
    ) -> AsyncIterator[tuple[OpenSession, Session]]:
        """The session, once it is this call's turn. The call's metadata says if it had to start anew."""
        place = self._open.get(key) or self._make_place(key)
        place.calls += 1
        if (earlier := self._last_used) is not place:
            self._last_used = place
            if earlier and earlier.session and not earlier.turn.locked():
                earlier.session.rest()
        try:
            async with place.turn:
                yield place, await self._current(key, place, program, call)
        finally:
            place.calls -= 1
            place.last_used = time.monotonic()
            if self._timer is None:
                self._end_idle()

    def of_user(self, user_id: str | None, workspace: str) -> list[OpenSession]:
        return [place for key, place in self._open.items() if key[:2] == (user_id, workspace)]

    async def close_change(self, place: OpenSession, call: Call, title: str) -> None:
        """After a command: list what has changed since the last, and note what the session made itself."""
        assert place.session
        await checkpoint(place.session.process, call, title)
        if changes := call.metadata.get("changes"):
            kinds = {os.path.join(call.workspace.base, each["path"]): each["kind"] for each in changes}
            call.workspace.note_made(path for path, kind in kinds.items() if kind == "added")
            # A key that the session generated is no secret from it.
            place.protected |= {
                path: each for path, each in (await _protected_files(call)).items() if path in kinds
            }

    async def close_background_changes(self, call: Call) -> None:
        """So that what the caller's background processes have done so far can be listed and undone."""
        for place in self.of_user(call.user_id, call.workspace.base):
            if place.session and not place.turn.locked():
                async with place.turn:
                    await checkpoint(place.session.process, None, "(in the background)")

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        for key in list(self._open):
            self._end(key, "")
        await asyncio.gather(*(session.process.wait() for session in self._ending))

    async def _current(self, key: SessionKey, place: OpenSession, program: Program, call: Call) -> Session:
        definition = call.definition
        setup = program, definition
        assert call.grants
        version = call.workspace.quick_version([*call.grants.read, *call.grants.write])
        is_known = version is not None and version == place.version
        protected = place.protected if is_known else await _protected_files(call)
        protected = protected | _credentials_in(place.outer_git_folders)
        state, note = b"", self._why_ended.pop(key, "")
        if session := place.session:
            newcomer = next((path for path in protected if place.protected.get(path) != protected[path]), "")
            if session.spent or session.process.ended.done():
                note = f"{_why_it_ended(session, definition)} {_FRESH_START}"
            elif newcomer or setup != place.setup:
                # A sandbox's walls cannot be moved, so new ones are built.
                state = await session.saved_state()
                note = (
                    f"{newcomer or 'Its skill'} has changed, so the session was started again to match. It "
                    "kept its folder and variables, but not /tmp or its background processes."
                )
            else:
                place.version = version
                return session
            self._stop(session)
            place.session = None
        bash = find_bash()
        policy, environment = await self._pool.environments.prepare(program, call, for_shell=True)
        if place.environment:  # A PATH that the user has added to still names the old folder.
            old, new = place.environment.programs[0], environment.programs[0]
            state = state.replace(os.fsencode(old), os.fsencode(new))
        start = SessionStart(bash, environment, definition.output_limit_mb * MEGABYTE, state)
        session = await self._pool.fresh(start, program, call, spare=not state, policy=policy)
        self._pool.hand_over(session)
        place.session, place.setup, place.environment = session, setup, environment
        place.outer_git_folders = [each for each in policy.guarded if each not in call.grants.write]
        place.protected, place.version = protected | _credentials_in(place.outer_git_folders), version
        if note:
            call.metadata["session_restarted"] = note
        return session

    def _make_place(self, key: SessionKey) -> OpenSession:
        if len(self._open) >= (most := self._config.max_shell_sessions):
            held = Counter(other.user_id for other in self._open)
            # No user loses a session to one who already holds as many.
            idle = [
                other
                for other, place in self._open.items()
                if not place.calls
                and (other.user_id == key.user_id or held[other.user_id] > held[key.user_id])
            ]
            if not idle:
                raise SkillLimitError(
                    f"All {most} shell sessions are in use. Wait, or raise max_shell_sessions."
                )
            oldest = min(idle, key=lambda other: (-held[other.user_id], self._open[other].last_used))
            self._end(oldest, f"The session was ended to keep within max_shell_sessions ({most}).")
        place = self._open[key] = OpenSession()
        return place

    def _end_idle(self) -> None:
        seconds, now = self._config.shell_idle_seconds, time.monotonic()
        for key, place in list(self._open.items()):
            if not place.calls and now - place.last_used >= seconds:
                self._end(key, f"The session was ended after shell_idle_seconds ({seconds:g}).")
            elif place.session and not place.turn.locked() and now - place.last_used >= _SECONDS_TO_REST:
                place.session.rest()
        pause = min(seconds, _SECONDS_TO_REST)
        self._timer = asyncio.get_running_loop().call_later(pause, self._end_idle) if self._open else None

    def _end(self, key: SessionKey, reason: str) -> None:
        if session := self._open.pop(key).session:
            self._stop(session)
            self._why_ended[key] = f"{reason} {_FRESH_START}"
            if len(self._why_ended) > _MAX_REMEMBERED_ENDINGS:
                del self._why_ended[next(iter(self._why_ended))]

    def _stop(self, session: Session) -> None:
        session.discard()
        self._ending.add(session)
        session.process.ended.add_done_callback(lambda _: self._ending.discard(session))


def _why_it_ended(session: Session, definition: SkillDefinition) -> str:
    ended = session.process.ended
    if ended.done() and (limit := ended.result().exceeded):
        return definition.exceeded(limit).message
    return "The session had ended."


async def _protected_files(call: Call) -> dict[str, tuple[int, int]]:
    """Those that a sandbox must know from its start. The broker knows the others by their names."""
    assert call.grants
    closed = await call.workspace.find_closed(call.grants.read, call.grants.write)
    listed = [path for path in closed.read_only if not OBEYED_NAMES.match(os.path.basename(path))]
    found = {path: (0, 0) for path in listed if path not in call.workspace.made_by_agent}
    return found | _identities(closed.hidden)


def _credentials_in(git_folders: list[str]) -> dict[str, tuple[int, int]]:
    return _identities(path for folder in git_folders for path in configs_with_credentials(folder))


def _identities(paths: Iterable[str]) -> dict[str, tuple[int, int]]:
    found = {}
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)
            found[path] = status.st_ino, 0 if os.path.isdir(path) else status.st_mtime_ns
    return found
