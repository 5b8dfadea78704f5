"""Python, shell and JavaScript scripts, each call in a fresh confined process."""

import base64
import os
import re
import shutil
import signal
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, TypeAlias

import msgspec

from skillyard.sandbox.backend import Program
from skillyard.sandbox.changes.calls import conclude
from skillyard.sandbox.functions import error_for, how_to_install
from skillyard.sandbox.messages import Answer, Ended, RunScript
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.process import Process
from skillyard.sandbox.reach import FRESH_PROCESS, reach_of_worker
from skillyard.sandbox.refusals import explained
from skillyard.sandbox.workers import Worker
from skillyard.skills import jsonvalue
from skillyard.skills.base import Skill
from skillyard.skills.call import Call
from skillyard.skills.command_line import CommandLine
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import (
    SkillError,
    SkillExecutionError,
    SkillLimitError,
    SkillUnavailableError,
    SkillValidationError,
)
from skillyard.skills.reach import Reach

Language: TypeAlias = Literal["python", "shell", "javascript"]

MAX_ARGUMENT_BYTES = 128 * 1024 - 1
"""The kernel's limit on one argument of a new program."""
_INTERPRETERS = {"shell": "bash", "javascript": "node"}
_STDOUT_IN_MESSAGE = 3000
_MISSING_NODE_PACKAGE = re.compile(r"Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)")


class Script(msgspec.Struct, frozen=True):
    """What the loader has learnt of one entry script, without running it."""

    path: str
    language: Language
    description: str
    command_line: CommandLine | None = None
    problem: str = ""
    """Why it must not be run."""


class ScriptSkill(Skill):
    """Turns a call's arguments into a command line, runs it in a worker, and reads what it printed."""

    bounds_own_output = True
    edits_workspace = True

    def __init__(self, pool: Pool, program: Program, definition: SkillDefinition, script: Script) -> None:
        self.definition = definition
        self.bundled_file = script.path
        self._pool = pool
        self._program = program
        self._script = script

    def reach(self, definition: SkillDefinition) -> Reach:
        return reach_of_worker(self._pool.spawner, self._program, FRESH_PROCESS, changes_folders=True)

    async def run(self, call: Call) -> Any:
        if problem := self._script.problem:
            raise SkillUnavailableError(f"{self.definition.name} cannot run {self.bundled_file}: {problem}")
        program, interpreter = self._program, self._interpreter
        command = [*interpreter, os.path.join(program.code.root, self._script.path), *self._arguments(call)]
        policy, environment = await self._pool.environments.prepare(program, call)
        order = RunScript(call.definition.name, command, not interpreter, environment, os.urandom(16).hex())
        worker = await self._pool.fresh(_ScriptWorker, program, call, spare=True, policy=policy)
        try:
            worker.start(call, order)
            ended = await worker.process.wait()
        except BaseException:
            await worker.process.stop()
            await conclude(worker.process, call, roll_back=True)
            raise
        finally:
            self._pool.drop(worker)
        try:
            output = self._outcome(call, worker, ended, order.marker)
        except SkillError as error:
            await conclude(worker.process, call, roll_back=error.code == SkillLimitError.code)
            if call.change.get("rolled_back"):
                error.metadata["files"] = []
                error.metadata.pop("files_not_listed", None)
            raise
        await conclude(worker.process, call)
        return output

    @cached_property
    def _interpreter(self) -> list[str]:
        if self._script.language == "python":
            return []
        name = _INTERPRETERS[self._script.language]
        if not (found := shutil.which(name)):
            raise SkillUnavailableError(
                f"{self.definition.name} needs {name}. Install it, and put it on PATH."
            )
        # Its own name is kept, since a version manager's shim is a link that tells by it what to run.
        return [os.path.join(os.path.realpath(os.path.dirname(found)), os.path.basename(found))]

    def _arguments(self, call: Call) -> list[str]:
        name = call.definition.name
        try:
            arguments = _words_for(self._script.command_line, call.arguments)
        except ValueError as error:
            raise SkillValidationError(f"{name}: {error}") from error
        if any("\0" in word or len(word.encode()) > MAX_ARGUMENT_BYTES for word in arguments):
            raise SkillValidationError(
                f"{name} cannot take an argument over 128 KB or with a NUL in it. Use `stdin` or a file."
            )
        return arguments

    def _outcome(self, call: Call, worker: "_ScriptWorker", ended: Ended, marker: str) -> Any:
        stdout, answer = worker.output(marker)
        if answer.loaded:
            worker.process.report_loaded(answer.loaded)
        call.peak_memory_mb = ended.peak_memory_mb
        call.metadata["files"] = list(ended.written)
        if ended.written_count > len(ended.written):
            call.metadata["files_not_listed"] = ended.written_count - len(ended.written)
        if not worker.process.confined:
            call.metadata["confined"] = False
        if ended.status or ended.exceeded or ended.refusal or ended.unfinished or worker.error:
            error = self._failure(call, worker, ended, answer, stdout.decode(errors="replace"))
            error = explained(error, call, worker.process)
            error.metadata = call.metadata | {"exit_status": ended.status}
            raise error
        if call.logs:
            call.metadata["stderr"] = call.logs
        return _value_of(stdout, call)

    def _failure(self, call: Call, worker: Worker, ended: Ended, answer: Answer, stdout: str) -> SkillError:
        if ended.refusal:
            return SkillLimitError(f"{call.definition.name}: {ended.refusal}")
        if ended.unfinished:
            return SkillExecutionError(
                f"{call.definition.name} exited while a process that it started was still writing "
                f"{ended.unfinished}, so its changes were taken back. Have it wait for that process."
            )
        failure = answer.failure
        if failure and (failure.limit or failure.missing_module or failure.code == "permission_denied"):
            return error_for(failure, call.definition, self._program)
        if ended.status == -getattr(signal, "SIGXFSZ", 0) != 0:
            return call.definition.exceeded("file_limit_mb")
        error = worker.failure_after(call, ended)
        if error.code != "failed":
            return error
        # A checker reports what it found on its output, and then exits with 1.
        ending = stdout[-_STDOUT_IN_MESSAGE:].strip()
        message = f"{error.message}\nIts standard output ends: {ending}" if ending else error.message
        if missing := _MISSING_NODE_PACKAGE.search(call.logs):
            return SkillUnavailableError(
                f"{call.definition.name} needs the npm package {missing[1]}. Once you have checked that "
                f"name, install it with `skillyard setup {self._program.pack} --npm {missing[1]}`."
            )
        if "pip install" in message:
            return type(error)(f"{message}\n{how_to_install(self._program.pack)}")
        return type(error)(message)


def _words_for(command_line: CommandLine | None, arguments: dict[str, Any]) -> list[str]:
    raw: list[str] = arguments.get("args") or []
    typed = {name: value for name, value in arguments.items() if name not in ("args", "stdin")}
    if command_line is None or (raw and not typed):
        return raw
    return [*command_line.argv(typed), *raw]


def _value_of(stdout: bytes, call: Call) -> Any:
    with suppress(ValueError, RecursionError):
        value = jsonvalue.decode(stdout)
        # The version 1.10 and the hash 1234e56 only look like numbers.
        if not isinstance(value, float) or jsonvalue.encode(value) == stdout.strip():
            return value
    try:
        return stdout.decode()
    except UnicodeDecodeError:
        call.metadata["encoding"] = "base64"
        return base64.b64encode(stdout).decode()


class _ScriptWorker(Worker):
    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.ready = True
        self._stdout: list[bytes] = []

    def start(self, call: Call, order: RunScript) -> None:
        self.attach(call)
        self.process.send(order, then=(call.arguments.get("stdin") or "").encode())
        self.process.close_input()

    def output(self, marker: str) -> tuple[bytes, Answer]:
        """What the script printed, and what a Python worker added after it."""
        before, _, rest = b"".join(self._stdout).partition(marker.encode())
        report, _, after = rest.partition(b"\n")
        with suppress(ValueError, RecursionError):
            return before + after, msgspec.json.decode(report, type=Answer)
        return before + after, Answer(0)

    def _on_stdout(self, data: bytes) -> None:
        if self._spend(len(data)):
            self._stdout.append(data)
