"""The host's side of one worker. Nothing that the worker sends is trusted."""

import asyncio
import codecs
import itertools
import re
from abc import ABC, abstractmethod

import msgspec

from skillyard.sandbox.gateway.link import GATEWAY, Link
from skillyard.sandbox.messages import (
    MAX_OPEN_REQUESTS,
    SETUP_FAILED,
    Advance,
    Answer,
    Ended,
    Failure,
    FromWorker,
    Inspect,
    Invoke,
    Ready,
    Reply,
    Request,
    TakeTurn,
)
from skillyard.sandbox.process import Process, describe_exit
from skillyard.skills import jsonvalue
from skillyard.skills.call import MAX_LOG_LENGTH, Call
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.errors import (
    SkillError,
    SkillExecutionError,
    SkillLimitError,
    SkillUnavailableError,
    as_skill_error,
)

MAX_RUNNING_REQUESTS = 16
MAX_UNREAD_MB = 1024
"""For a call and all below it. One worker's replies fit, if they keep to the default output limit."""
_decode = msgspec.json.Decoder(FromWorker).decode
_IDLE_ALLOWANCE = MEGABYTE
_STDERR_IN_MESSAGE = 2000
_OUT_OF_MEMORY = re.compile(
    r"MemoryError|Cannot allocate memory|bad_alloc|memory exhausted|memory allocation of"
)
order_ids = itertools.count()


def ran_out_of_memory(call: Call) -> bool:
    """For a failed call. The kernel refuses a huge allocation silently, so only the program can tell."""
    return bool(_OUT_OF_MEMORY.search(call.logs[-3000:]))


class Worker(ABC):
    """Keeps a process's log and its output limit. Subclasses say what its standard output means."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.call: Call | None = None
        self.ready = False
        """Whether it has finished loading, and so does nothing until it is called."""
        self.paused = False
        self.spent = False
        self.idle_since = 0.0
        self.error: SkillError | None = None
        self._allowance = _IDLE_ALLOWANCE
        self._early_log: str | None = ""
        self._log_text = codecs.getincrementaldecoder("utf-8")(errors="replace")
        process.on_stdout = self._on_stdout
        process.on_stderr = self._on_stderr

    def attach(self, call: Call) -> None:
        self.call = call
        self.process.link.attach(call)
        self._allowance = call.definition.output_limit_mb * MEGABYTE
        if self._early_log:
            call.write_log(self._early_log)
        self._early_log = None

    def discard(self, error: SkillError | None = None) -> None:
        self.spent = True
        self.error = self.error or error
        self.process.kill()

    def failure_after(self, call: Call, ended: Ended) -> SkillError:
        """Why a process that did not finish its work has ended."""
        definition = call.definition
        if self.error or ended.exceeded:
            return self.error or definition.exceeded(ended.exceeded)
        if ended.fault:
            return SkillUnavailableError(f"{definition.name} could not run. {ended.fault}")
        last_words = call.logs[-_STDERR_IN_MESSAGE:].strip()
        if last_words.startswith(SETUP_FAILED):
            return SkillUnavailableError(
                f"{definition.name} could not start. {last_words} See `skillyard doctor`."
            )
        if ran_out_of_memory(call):
            return definition.exceeded("memory_limit_mb")
        ending = f" Its last output: {last_words}" if last_words else ""
        return SkillExecutionError(f"{definition.name} {describe_exit(ended.status)}.{ending}")

    @abstractmethod
    def _on_stdout(self, data: bytes) -> None: ...

    def _on_stderr(self, data: bytes) -> None:
        if not self._spend(len(data)):
            return
        text = self._log_text.decode(data)
        if self.call:
            self.call.write_log(text)
        elif self._early_log is not None:
            self._early_log = (self._early_log + text)[-MAX_LOG_LENGTH:]

    def _spend(self, size: int) -> bool:
        self._allowance -= size
        if self._allowance < 0:
            self.discard(self.call.definition.exceeded("output_limit_mb") if self.call else None)
        return self._allowance >= 0


class FunctionWorker(Worker):
    """A worker that answers calls to Python functions, a line of JSON for each."""

    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self._partial = bytearray()
        self._order_id = -1
        self._answer: asyncio.Future[Answer | None] | None = None
        self._requests: set[asyncio.Task[None]] = set()
        self._turns = asyncio.Semaphore(MAX_RUNNING_REQUESTS)
        process.ended.add_done_callback(lambda _: self._settle(None))

    async def ask(self, call: Call, order: Inspect | Invoke) -> Answer:
        self.attach(call)
        self._order_id = order.id
        self._answer = asyncio.get_running_loop().create_future()
        try:
            self.process.send(order)
            answer = None if self.process.ended.done() else await self._answer
            self.process.collect_stderr()
        finally:
            self._answer = self.call = None
            for request in self._requests:
                self.spent = True
                request.cancel()
        if answer is None or self.error:
            raise self.failure_after(call, await self.process.stop())
        return answer

    def _settle(self, answer: Answer | None) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_result(answer)

    def _on_stdout(self, data: bytes) -> None:
        if self.spent or not self._spend(len(data)):
            return
        *line_ends, rest = data.split(b"\n") if b"\n" in data else [data]  # The search is far the quicker.
        for end in line_ends:
            line: bytes | bytearray = end
            if self._partial:
                self._partial += end
                line, self._partial = self._partial, bytearray()
            try:
                understood = self._handle(_decode(line), len(line))
            except (ValueError, RecursionError):
                understood = False
            if not understood:
                name = self.call.definition.name if self.call else "A skill"
                self.discard(SkillExecutionError(f"{name} wrote to a descriptor that is not its own."))
                return
        self._partial += rest

    def _handle(self, message: FromWorker, size: int) -> bool:
        match message:
            case Answer(id=self._order_id) if self.call:
                self._settle(message)
            case Ready() if not self.ready:
                self.ready = True
            case Advance(done, total, text):
                if self.call:
                    self.call.progress(done, total, text[:1000])
            case Request() | TakeTurn() if self.call and len(self._requests) < MAX_OPEN_REQUESTS:
                task = asyncio.create_task(self._forward(self.call, message, size))
                self._requests.add(task)
            case Request() | TakeTurn() if self.call:
                name = self.call.definition.name
                self.discard(SkillLimitError(f"{name} made over {MAX_OPEN_REQUESTS:,} calls at once."))
            case _:
                return False
        return True

    async def _forward(self, call: Call, request: Request | TakeTurn, size: int) -> None:
        """A worker that is slow to read its replies gets no new ones, so they cannot pile up here."""
        try:
            async with self._turns:
                await self.process.drained.wait()
                if isinstance(request, TakeTurn):
                    reply = await _reply_to_turn(call, request)
                elif request.skill == GATEWAY:
                    reply = _reply_of_gateway(self.process.link, request)
                else:
                    reply = await _reply_to(call, request)
                call.root.unread_bytes += len(reply)
                try:
                    self.process.send_encoded(reply)
                    await self.process.drained.wait()
                finally:
                    call.root.unread_bytes -= len(reply)
        finally:
            self._requests.discard(asyncio.current_task())
        self._allowance += size  # Arguments count as output only while the host holds them.


async def _reply_to(call: Call, request: Request) -> bytes:
    call.attempt.relays_outputs = True
    try:
        reply = jsonvalue.encode(Reply(request.id, await call.call(request.skill, request.arguments)))
        if call.root.unread_bytes > MAX_UNREAD_MB * MEGABYTE:
            raise SkillLimitError(
                f"{request.skill} ran, but its output was dropped, since over {MAX_UNREAD_MB} MB of others "
                "were still unread. Ask for fewer large results at once."
            )
    except Exception as error:  # Of any kind: with no reply, the worker would wait until its deadline.
        return _refusal(request, as_skill_error(error, request.skill))
    return reply


def _reply_of_gateway(link: Link, request: Request) -> bytes:
    try:
        return jsonvalue.encode(Reply(request.id, link.answer_client(request.arguments)))
    except Exception as error:
        return _refusal(request, as_skill_error(error, "The gateway"))


async def _reply_to_turn(call: Call, request: TakeTurn) -> bytes:
    try:
        wait = await call.take_turn(request.key, request.seconds, request.force)
    except Exception as error:
        return _refusal(request, as_skill_error(error, call.definition.name))
    return jsonvalue.encode(Reply(request.id, wait))


def _refusal(request: Request | TakeTurn, error: SkillError) -> bytes:
    return jsonvalue.encode(Reply(request.id, None, Failure(error.code, error.message, error.retryable)))
