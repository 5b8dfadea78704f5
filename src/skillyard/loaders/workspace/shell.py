"""`workspace.shell`: one command in a session of the caller's."""

from time import monotonic
from typing import Any

from skillyard.loaders.workspace.skill_access import SkillAccess
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.reach import reach_of_worker
from skillyard.sandbox.refusals import GIT_LEFT_A_FILE, advice_for
from skillyard.sandbox.shell.session import Command, Session
from skillyard.sandbox.shell.sessions import OpenSession, SessionKey, Sessions
from skillyard.skills.base import Skill
from skillyard.skills.call import Call
from skillyard.skills.config import WORKSPACE_PACK
from skillyard.skills.definition import PROGRAM_DEFAULTS, SkillDefinition
from skillyard.skills.errors import SkillError, SkillTimeoutError, SkillValidationError
from skillyard.skills.reach import Reach

USUAL_SECONDS = 120
MAX_COMMAND_LENGTH = 1_000_000
_SECONDS_TO_STOP = 0.3
"""A command is stopped this long before the call's deadline, so that what it printed can be returned."""
_OUTPUT_IN_MESSAGE = 3000
_TEXT = {"type": "string"}

DEFINITION = SkillDefinition(
    f"{WORKSPACE_PACK}.shell",
    "Run a bash command in the user's workspace, confined. A session keeps its folder, variables, /tmp and "
    "background processes between commands. Any exit code is a result. Commands get no input and, unless a "
    "skill was granted it, no network. Secrets such as .env are closed. Changes to the workspace are listed "
    "and can be undone, and images written there are shown.",
    {
        "type": "object",
        "properties": {
            "command": _TEXT
            | {"maxLength": MAX_COMMAND_LENGTH, "description": "Bash, of one or more lines."},
            "skill": _TEXT
            | {
                "maxLength": 200,
                "description": "The skill whose instructions you follow. The shell then has its folder in "
                "$SKILL_DIR, its packages and its hosts. Each skill has sessions of its own.",
            },
            "session": _TEXT
            | {"default": "default", "maxLength": 200, "description": "Another name gives a separate shell."},
            "timeout": {
                "type": "number",
                "exclusiveMinimum": 0,
                "description": f"Seconds until the command is ended; {USUAL_SECONDS} if left out. Start a "
                "server with & instead.",
            },
        },
        "required": ["command"],
        "additionalProperties": False,
    },
    category=WORKSPACE_PACK,
    pack=WORKSPACE_PACK,
    permissions=[WORKSPACE_PACK],
    tags=["bash", "terminal", "command", "git"],
    examples=[
        "Run the tests",
        "Commit this change with git",
        "Build the project",
        "Search the files with grep",
    ],
    output_schema={
        "type": "object",
        "properties": {"exit_code": {"type": "integer"}, "stdout": _TEXT, "stderr": _TEXT},
        "required": ["exit_code", "stdout", "stderr"],
    },
    sandbox_level="strict",
    timeout_seconds=1800,
    **PROGRAM_DEFAULTS,
)


class ShellSkill(Skill):
    """Turns a call into a command of the right session, and what came of it into an output or an error."""

    definition = DEFINITION
    edits_workspace = True
    bounds_own_output = True

    def __init__(self, access: SkillAccess, pool: Pool, sessions: Sessions) -> None:
        self._pool, self._sessions = pool, sessions
        self.access = access

    def reach(self, definition: SkillDefinition) -> Reach:
        where = "a session that lasts between calls"
        return reach_of_worker(self._pool.spawner, self.access.plain, where, changes_folders=True)

    async def run(self, call: Call) -> dict[str, Any]:
        text: str = call.arguments["command"]
        if "\0" in text:
            raise SkillValidationError("A command cannot hold a NUL. To print one, use printf '\\0'.")
        with self.access.as_its_skill(call) as program:
            caller = call.bounded_by.definition.name if call.bounded_by else ""
            name = call.arguments.get("session") or "default"
            key = SessionKey(call.user_id, call.workspace.base, name, program.pack, caller)
            async with self._sessions.use(key, program, call) as (place, session):
                return await self._run_in(place, session, text, call)

    async def _run_in(self, place: OpenSession, session: Session, text: str, call: Call) -> dict[str, Any]:
        seconds = _seconds_for(call)
        if not session.process.confined:
            call.metadata["confined"] = False
        if place.cancelled_output:
            call.metadata["cancelled_command"], place.cancelled_output = place.cancelled_output, None
        try:
            await session.run(text, seconds, call)
        except BaseException:
            place.cancelled_output = _printed(session.take_command())
            await self._sessions.close_change(place, call, text)
            raise
        command = session.take_command()
        printed = _printed(command)
        try:
            await self._sessions.close_change(place, call, text)
            if command.stopped_by or command.exit_code is None:
                raise _failure(call, session, command, seconds)
        except SkillError as error:
            raise _with_output(error, printed, call) from None
        has_failed = command.exit_code or GIT_LEFT_A_FILE in printed["stderr"]
        if has_failed and (advice := _advice(call, session, printed)):
            call.metadata["advice"] = advice
        return {"exit_code": command.exit_code, **printed}


def _seconds_for(call: Call) -> float:
    is_set_by_operator = "timeout_seconds" in call.definition.overruled_by
    wanted = call.arguments.get("timeout") or (
        call.definition.timeout_seconds if is_set_by_operator else USUAL_SECONDS
    )
    left = call.attempt.deadline - monotonic()
    return float(min(wanted, max(left - _SECONDS_TO_STOP, left / 2)))


def _printed(command: Command) -> dict[str, str]:
    return {"stdout": command.stdout.text(), "stderr": command.stderr.text()}


def _advice(call: Call, session: Session, printed: dict[str, str]) -> str:
    """Which wall a failed command seems to have met, and the grant that would open it."""
    refusal = call.traffic.as_metadata().get("network_refusal") if call.traffic else None
    return refusal or advice_for(call, session.process, printed["stderr"] or printed["stdout"])


def _failure(call: Call, session: Session, command: Command, seconds: float) -> SkillError:
    definition = call.definition
    if command.stopped_by == "timeout":
        is_the_callers = seconds == call.arguments.get("timeout", USUAL_SECONDS)
        fix = (
            "Pass a larger `timeout`"
            if is_the_callers
            else f"Raise {definition.where_to_set('timeout_seconds')}"
        )
        return SkillTimeoutError(
            f"The command was ended after {seconds:.3g} seconds. {fix}, or run it in the background with &."
        )
    if command.stopped_by:
        return definition.exceeded(command.stopped_by)
    error = session.failure_after(call, session.process.ended.result())
    return type(error)(f"{error.message} The session has ended, and the next command starts a new one.")


def _with_output(error: SkillError, printed: dict[str, str], call: Call) -> SkillError:
    """Some fronts show a model only the message, so the end of the output goes there too."""
    parts = [error.message]
    for name, text in printed.items():
        if text:
            heading = f"Its {name} ends" if len(text) > _OUTPUT_IN_MESSAGE else f"Its {name}"
            parts.append(f"{heading}:\n{text[-_OUTPUT_IN_MESSAGE:]}")
    return type(error)("\n".join(parts), metadata=call.metadata | printed)
