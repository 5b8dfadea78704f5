"""A WASM skill as the executor sees it."""

import asyncio
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any, cast

from skillyard.sandbox.backend import Program
from skillyard.sandbox.cancellation import to_its_end
from skillyard.sandbox.changes.calls import recording_unwatched
from skillyard.sandbox.messages import Code, Policy
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.wasm import files
from skillyard.sandbox.wasm.orders import Access, Kind, decode_answer
from skillyard.sandbox.wasm.process import Reply, WasmWorker
from skillyard.skills import jsonvalue
from skillyard.skills.base import Skill
from skillyard.skills.call import Call
from skillyard.skills.definition import LIMIT_UNITS, MEGABYTE, SkillDefinition
from skillyard.skills.errors import ERROR_BY_CODE, SkillError, SkillExecutionError, SkillUnavailableError
from skillyard.skills.hiding import HiddenStream, Redactor, values_to_hide
from skillyard.skills.places import remove_tree
from skillyard.skills.reach import Reach, Rule
from skillyard.skills.request import Route

# A guest that is refused memory is told so, and wasmtime does not tell us. These are its runtime's words.
_OUT_OF_MEMORY = re.compile(
    r"out ?of ?memory|memory allocation of \d+|\bMemoryError|bad_alloc", re.IGNORECASE
)
_NEARLY_FULL = 0.9
_LOG_IN_MESSAGE = 2000


class WasmFile:
    """A pack's module or component, and the workers that hold it."""

    def __init__(self, path: Path, data: Path | None, pool: Pool) -> None:
        self.path, self.pool = path, pool
        self._program = Program(path.stem, Code(str(data or ""), str(path)), (), is_wasm=True)
        self._compiled = False
        self._compiling = asyncio.Lock()

    async def ask(self, call: Call, access: bytes, request: bytes) -> Any:
        """The guest's result. With no request, it is only made ready."""
        definition, pool = call.definition, self.pool
        key = (
            self,
            definition.memory_limit_mb,
            definition.output_limit_mb,
            definition.file_limit_mb,
            definition.scratch_limit_mb,
        )
        worker = cast("WasmWorker | None", pool.take_idle(key))
        if not (worker and worker.ready):
            worker = await self._start(call, key, worker)
        try:
            reply = await worker.ask(call, access, request) if request else None
        except BaseException:
            await self._end(worker)
            raise
        if reply and reply[0] == Kind.EXCEEDED:
            await self._end(worker)
        else:
            pool.keep(key, worker)
        return reply and self._output_of(reply, call)

    async def _start(self, call: Call, key: Hashable, starting: WasmWorker | None) -> WasmWorker:
        if starting:
            self.pool.keep(key, starting)
        if not self._compiled:
            # One worker compiles, and those after it find its code in the cache.
            async with self._compiling:
                if not self._compiled:
                    return await self._ready_worker(call, key)
        return await self._ready_worker(call, key)

    async def _ready_worker(self, call: Call, key: Hashable) -> WasmWorker:
        pool = self.pool
        worker = cast("WasmWorker | None", pool.take_idle(key)) or await self._new_worker(call)
        try:
            reply = await worker.until_ready(call)
            if reply[0] != Kind.READY:
                raise self._error_for(reply, call)
        except asyncio.CancelledError:
            # Were it ended, a module that compiles for longer than its deadline could never run.
            pool.keep(key, worker)
            raise
        except BaseException:
            await self._end(worker)
            raise
        self._compiled = True
        return worker

    async def _new_worker(self, call: Call) -> WasmWorker:
        definition, pool = call.definition, self.pool
        # A worker outlives its calls, so each call's grants travel with its request.
        limits = definition.process_limit, definition.scratch_limit_mb, definition.file_limit_mb
        policy = Policy(definition.memory_limit_mb, *limits)

        async def make() -> WasmWorker:
            return WasmWorker(await pool.spawner.spawn(self._program, definition, policy))

        return await pool.start(call, make)

    async def _end(self, worker: WasmWorker) -> None:
        self.pool.drop(worker)
        await worker.process.wait()

    def _output_of(self, reply: Reply, call: Call) -> Any:
        kind, body = reply
        if kind != Kind.ANSWER:
            raise self._error_for(reply, call)
        try:
            answer = decode_answer(body)
        except (ValueError, RecursionError) as error:
            said = repr(str(body[:200], "utf-8", "replace")) if body else "nothing"
            raise _failure(
                call,
                f'must answer with JSON such as {{"success": true, "result": 1}}, and write its logs to '
                f"stderr. It answered {said} ({error})",
            ) from error
        if answer.success:
            call.metadata |= answer.metadata or {}
            return answer.result
        reason = jsonvalue.as_text(answer.error or "it gave no reason")
        if _OUT_OF_MEMORY.match(reason):
            raise call.definition.exceeded("memory_limit_mb")
        if known := ERROR_BY_CODE.get(str(answer.code)):
            raise known(reason)
        raise SkillExecutionError(f"{call.definition.name} failed: {reason}")

    def _error_for(self, reply: Reply, call: Call) -> SkillError:
        kind, text = reply[0], str(reply[1], "utf-8")
        if kind == Kind.EXCEEDED:
            return call.definition.exceeded(text)
        if kind == Kind.UNFIT:
            return SkillUnavailableError(f"{call.definition.name} cannot run {self.path.name}: {text}.")
        what, _, backtrace = text.partition("\n")
        error = _failure(call, what)
        if backtrace:
            call.write_log(f"{backtrace}\n")
        return error


def _failure(call: Call, what: str) -> SkillError:
    definition, last_words = call.definition, call.logs[-_LOG_IN_MESSAGE:].strip()
    is_full = (call.peak_memory_mb or 0) >= _NEARLY_FULL * definition.memory_limit_mb
    if is_full or _OUT_OF_MEMORY.search(call.logs) or what.startswith("trapped: GC heap out of memory"):
        return definition.exceeded("memory_limit_mb")
    ending = f" Its last output: {last_words}" if last_words else ""
    if "unreachable" in what and not last_words:
        ending = f" If it was refused memory, raise {definition.where_to_set('memory_limit_mb')}."
    return SkillExecutionError(f"{definition.name} {what}.{ending}")


class WasmSkill(Skill):
    bounds_own_output = True

    def __init__(self, file: WasmFile, definition: SkillDefinition, route: Route, *, any_operation: bool):
        self.definition = definition
        self._file = file
        self._route = route
        """Used for a call that came by no path."""
        self._any_operation = any_operation

    def reach(self, definition: SkillDefinition) -> Reach:
        rules = [Rule("Runs", f"Confined, in {self._file.pool.spawner.wasm.guarantees.mechanism}.")]
        rules.append(
            Rule("Reads", "The `data` folder of its pack, if there is one in:", [str(self._file.path.parent)])
        )
        return Reach(
            True, rules, ["timeout_seconds", *(key for key in LIMIT_UNITS if key != "process_limit")]
        )

    async def check(self) -> None:
        """Compile and link the guest without running it. Raises `SkillError` if it cannot run."""
        await self._file.ask(Call(self.definition, {}, workspace=self._file.pool.spawner.workspace), b"", b"")

    async def run(self, call: Call) -> Any:
        definition, route = call.definition, call.request.route or self._route
        operation = (route if self._any_operation else self._route).operation
        request = jsonvalue.encode({"operation": operation, "path": route.path, "data": call.arguments})
        if len(request) > definition.memory_limit_mb * MEGABYTE:
            raise definition.exceeded("memory_limit_mb")
        if not (call.grants or definition.environment):
            return await self._file.ask(call, b"", request)
        access = Access(variables := self._file.pool.spawner.gateway.real_values(definition))
        call.hiding = HiddenStream(Redactor(values_to_hide(variables))) if variables else None
        if call.grants:
            await files.plan_access(access, call.grants, call.workspace, definition.name)
        try:
            async with recording_unwatched(call):
                output = await self._file.ask(call, jsonvalue.encode(access), request)
                if access.edited:
                    await to_its_end(lambda: files.keep_edits(access, definition.name))
            return output
        finally:
            if access.view:
                await asyncio.shield(asyncio.to_thread(remove_tree, access.view))
