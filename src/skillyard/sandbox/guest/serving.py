"""The process in which a pack's functions run."""

import os
import sys
import traceback
from collections.abc import Awaitable
from contextlib import suppress
from functools import cache
from inspect import isawaitable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from msgspec import Raw

from skillyard.sandbox.guest import modules, script
from skillyard.sandbox.guest.channel import Channel, WorkerContext
from skillyard.sandbox.guest.children import wait_for_children
from skillyard.sandbox.guest.failures import describe_failure
from skillyard.sandbox.guest.streams import flush_open_files, release_files
from skillyard.sandbox.guest.warming import Newcomers
from skillyard.sandbox.messages import Answer, Code, Inspect, Invoke, Ready, Reply, Usage
from skillyard.skills import jsonvalue
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.function import FunctionSkill
from skillyard.skills.places import is_within, sizes_under

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

if TYPE_CHECKING or sys.platform == "linux":
    import resource


def serve(code: Code) -> None:
    if code.module:
        _Worker(code).serve()
    else:
        script.run(code)


class _Worker:
    def __init__(self, code: Code) -> None:
        self._pid = os.getpid()
        self._root = code.root
        self._scratch = os.getcwd()
        self._channel = Channel()
        self._newcomers = Newcomers(code)
        self._skills: dict[str, FunctionSkill[..., Any]] = {}
        self._module: ModuleType | BaseException
        try:
            self._module = modules.import_code(code)
        except BaseException as error:
            self._module = error

    def serve(self) -> None:
        self._channel.send(Ready())
        while True:
            order = self._channel.receive()
            if not isinstance(order, Reply):
                self._channel.send(self._answer(order))

    def _answer(self, order: Inspect | Invoke) -> Answer:
        name = order.skill if isinstance(order, Invoke) else _importing(self._module, self._root)
        output, failure, metadata = b"null", None, {}
        try:
            if isinstance(self._module, BaseException):
                raise self._module
            if isinstance(order, Inspect):
                value = modules.describe_skills(self._module)
            else:
                context = WorkerContext(self._channel, order)
                value = self._invoke(self._module, order, context)
                if order.waits_for_children:
                    flush_open_files()  # A child may be waiting for the rest of its input.
                    wait_for_children(name)
                if order.writes_files and (lost := release_files()):
                    raise lost
                if context.metadata:
                    metadata = jsonvalue.copy_output(context.metadata, name)
            output = jsonvalue.encode_output(value, name)
        except BaseException as error:
            failure = describe_failure(error, name)
        if os.getpid() != self._pid:
            os._exit(bool(failure))  # A child that the skill forked must not answer for it.
        with suppress(OSError, ValueError):
            sys.stderr.flush()
        return Answer(order.id, Raw(output), failure, metadata, _usage(self._scratch), self._newcomers.take())

    def _invoke(self, module: ModuleType, order: Invoke, context: WorkerContext) -> Any:
        if order.function not in self._skills:
            self._skills[order.function] = modules.skill_at(module, order.function)
        skill = self._skills[order.function]
        value = skill.function(**skill.signature.bind(order.arguments, context))
        return _complete(value) if isawaitable(value) else value


def _importing(module: ModuleType | BaseException, root: str) -> str:
    """What to blame, with the last line of the pack's own that a failed import reached."""
    frames = traceback.extract_tb(module.__traceback__) if isinstance(module, BaseException) else []
    own = [frame for frame in frames if is_within(frame.filename, root)]
    return f"line {own[-1].lineno} of {os.path.relpath(own[-1].filename, root)}" if own else "its module"


def _complete(work: Awaitable[Any]) -> Any:
    return _event_loop().run_until_complete(work)


@cache
def _event_loop() -> "AbstractEventLoop":
    """One loop for the worker's life, so that a pack can keep clients and locks between calls."""
    import asyncio

    return asyncio.new_event_loop()


def _usage(scratch: str) -> Usage:
    if sys.platform != "linux":
        return Usage()
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    try:
        scratch_mb = sum(sizes_under(scratch)) / MEGABYTE if os.listdir(scratch) else 0
    except OSError:
        return Usage(peak_mb, must_end=True)
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return Usage(peak_mb, scratch_mb)
    return Usage(peak_mb, scratch_mb, must_end=True)
