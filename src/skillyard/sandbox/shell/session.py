"""The host's side of one shell session."""

import asyncio
import os
import re
import signal
from dataclasses import dataclass, field

from skillyard.sandbox.cancellation import despite_cancellation
from skillyard.sandbox.messages import Environment, StartShell
from skillyard.sandbox.process import Process
from skillyard.sandbox.shell.output import KEPT_BYTES, Output
from skillyard.sandbox.workers import Worker
from skillyard.skills.call import Call

_FIRST_NUMBER = 10**11
"""A command's processes carry its number as a limit on memory, in KB, too large to limit anything."""
_REPORT_END = re.compile(rb"(\d{1,12}) (\d{1,3})\x00")
_TAKEN = 999
"""The status in the report that bash has read a command."""
_LONGEST_REPORT = 64
_SECONDS_TO_CLEAN_UP = 0.1
_SIGKILL = 9
"""Windows has no name for it."""
_TERM_TRIES, _KILL_TRIES = 10, 50
_MAY_END_BASH_UNSAVED = re.compile(r"\b(?:exec|trap|p?kill(?:all)?|source)\b|(?:^|[;&|\n])\s*\. ")
"""Saving takes as long as the rest of a short command, so it is done ahead only for these."""
_SECONDS_TO_START = 0.25
_SECONDS_TO_ANSWER = 10
# Variables that still have the value that this worker gave them are left to the next worker to give.
_PRINT_STATE = r"""
for __sy_name in $(builtin compgen -v); do
  [[ $__sy_name == __sy_* || $__sy_given == *$'\n'"$__sy_name=${!__sy_name}"$'\n'* ]] ||
    builtin declare -p "$__sy_name"
done
builtin shopt -p; builtin shopt -po allexport noclobber noglob pipefail
builtin declare -f; builtin alias -p; builtin umask -p; builtin printf 'builtin cd -- %q\n' "$PWD"
"""


@dataclass(slots=True)
class Command:
    """What has come of one command so far. Its output starts with what was printed since the last one."""

    stdout: Output = field(default_factory=Output)
    stderr: Output = field(default_factory=Output)
    exit_code: int | None = None
    stopped_by: str = ""
    """The limit that it passed: `timeout` or `output_limit_mb`."""


@dataclass(frozen=True)
class SessionStart:
    """Makes a session of a new worker. Equal starts are interchangeable, so the pool can have one waiting."""

    bash: str
    environment: Environment = field(hash=False)
    output_limit: int
    state: bytes = b""

    def __call__(self, process: Process) -> "Session":
        return Session(process, self)


class Session(Worker):
    """Sends commands to one worker's bash, one at a time, and tells their output from the reports in it."""

    def __init__(self, process: Process, start: SessionStart) -> None:
        super().__init__(process)
        self.command = Command()
        """The one that is running, or else the next."""
        self._marker = os.urandom(16).hex()
        self._report_start = b"\0%b " % self._marker.encode()
        self._undecided = b""
        """The end of the output, if it may be the start of a report."""
        self._number = self._last_taken = _FIRST_NUMBER
        self._output_limit = start.output_limit
        self._news: asyncio.Future[None] | None = None
        self._is_running = self._is_resting = False
        process.ended.add_done_callback(lambda _: self._wake())
        process.send(StartShell(start.environment, start.bash, self._marker, start.state))
        asyncio.get_running_loop().call_later(_SECONDS_TO_START, self._rest_if_spare)

    async def run(self, text: str, seconds: float, call: Call | None = None) -> None:
        """Returns, or is cancelled, once the command is over. `take_command` then gives what came of it."""
        self._number += 1
        self.call, self._is_running = call, True
        if call:
            self.process.link.attach(call)
        if self._is_resting:
            self._is_resting = False
            self.process.set_resting(False)
        saves_first = bool(_MAY_END_BASH_UNSAVED.search(text))
        self.process.write(
            b"%b %d %d %b\0" % (self._marker.encode(), self._number, saves_first, text.encode())
        )
        timer = asyncio.get_running_loop().call_later(seconds, self._stop_for, "timeout")
        try:
            await self._next_news()
        finally:
            timer.cancel()
            try:
                if self.command.stopped_by or not self._is_over():
                    await despite_cancellation(asyncio.create_task(self._end_command()))
            except BaseException:
                if not self._is_over():
                    self.discard()  # Nothing may run on with no one to wait for it.
                raise
            finally:
                self.process.collect_stderr()
                self.call, self._is_running = None, False

    def rest(self) -> None:
        """Until the next command. It is worth repeating, since background processes keep a session awake."""
        self._is_resting = True
        self.process.set_resting(True)

    def take_command(self) -> Command:
        command, self.command = self.command, Command()
        return command

    async def ask(self, text: str, most_bytes: int = KEPT_BYTES) -> str:
        """What a command of the host's own prints. What background processes have printed is left waiting."""
        waiting, self.command = self.command, Command(Output(most_bytes))
        try:
            marked = '"\\n#%s\\n%s\\n#%s\\n" "$__sy_marker"'
            await self.run(f'builtin printf {marked} "$({text})" "$__sy_marker"', _SECONDS_TO_ANSWER)
        finally:
            answered, self.command = self.command, waiting
        parts = answered.stdout.text().split(f"\n#{self._marker}\n")
        return parts[1] if len(parts) == 3 else ""

    async def saved_state(self) -> bytes:
        """Commands that give another session this one's folder, variables and functions."""
        return (await self.ask(_PRINT_STATE)).encode()

    async def _end_command(self) -> None:
        """With all that it started. Earlier commands' processes carry other numbers, and are left alone."""
        # bash may not have taken the command up yet, so one signal is not always enough.
        for number in [signal.SIGTERM] * _TERM_TRIES + [_SIGKILL] * _KILL_TRIES:
            self.process.signal_command(self._number, number)
            await asyncio.sleep(_SECONDS_TO_CLEAN_UP)
            if self._is_over():
                self.process.signal_command(self._number, _SIGKILL)
                return
        self.discard()
        await self.process.wait()

    def _rest_if_spare(self) -> None:
        if self._number == _FIRST_NUMBER and not self.process.ended.done():
            self.rest()

    def _is_over(self) -> bool:
        return self.command.exit_code is not None or self.process.ended.done()

    async def _next_news(self) -> None:
        if not self.process.ended.done():
            self._news = asyncio.get_running_loop().create_future()
            await self._news

    def _wake(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)

    def _stop_for(self, limit: str) -> None:
        if not (self._is_over() or self.command.stopped_by):
            self.command.stopped_by = limit
            self._wake()

    def _on_stdout(self, data: bytes) -> None:
        data, self._undecided = self._undecided + data, b""
        while (start := data.find(self._report_start)) >= 0 and (
            report := _REPORT_END.match(data, start + len(self._report_start))
        ):
            self._printed(self.command.stdout, data[:start])
            data = data[report.end() :]
            # The number 0 says that bash itself has ended. A command that it had not yet read is still in the
            # pipe, and the next bash runs it.
            number, status = int(report[1]) or self._last_taken, int(report[2])
            if status == _TAKEN:
                self._last_taken = number
            elif self._is_running and number == self._number and not self._is_over():
                if not int(report[1]) and status == 128 + _SIGKILL:
                    # What bash was waiting for must not go on changing files once the command has its answer.
                    self.process.signal_command(number, _SIGKILL)
                self.command.exit_code = status
                self._wake()
        start = data.rfind(b"\0", -_LONGEST_REPORT)
        if start >= 0 and self._marker.encode().startswith(data[start + 1 : start + 33]):
            data, self._undecided = data[:start], data[start:]
        self._printed(self.command.stdout, data)

    def _on_stderr(self, data: bytes) -> None:
        self._printed(self.command.stderr, data)

    def _printed(self, stream: Output, data: bytes) -> None:
        if not data:
            return
        stream.add(data)
        size = self.command.stdout.size + self.command.stderr.size
        if call := self.call:
            if stream is self.command.stderr:
                call.write_log(text := stream.as_it_comes(data))
                call.progress(size, None, text)
            elif call.listeners.on_progress:
                call.progress(size, None, stream.as_it_comes(data))
        if size > self._output_limit:
            if self._is_running:
                self._stop_for("output_limit_mb")
            else:
                self.discard()  # A background process floods the host, and no command is there to blame.
