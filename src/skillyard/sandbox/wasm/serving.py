"""The process that holds one compiled guest, and runs each call in a fresh instance of it."""

import os
import re
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import msgspec
from wasmtime import ExitTrap, Store, Trap, WasiConfig, WasmtimeError

from skillyard.sandbox.wasm import limits, native
from skillyard.sandbox.wasm.files import fill_view
from skillyard.sandbox.wasm.guests import Exited, Guest, load_guest, unfit
from skillyard.sandbox.wasm.orders import (
    FROM_WORKER,
    TO_WORKER,
    Access,
    Kind,
    Setup,
    Stop,
    decode_answer,
)
from skillyard.skills.paths import with_its_holder
from skillyard.skills.places import pinned, remove_tree

_NO_ACCESS = Access()
_decode_access = msgspec.json.Decoder(Access).decode
_JOINED_BYTES = 1 << 16
# componentize-py imports a pack from /0, so that is where `__file__` points.
_DATA_FOLDERS = ("/pack/data", "/0/data")


def main() -> None:
    setup, shared = msgspec.msgpack.decode(bytes.fromhex(input()), type=tuple[Setup, int | bytes])
    if sys.platform == "win32":
        channel = Channel(socket.fromshare(bytes(shared)))
    else:
        channel = Channel(socket.socket(fileno=int(shared)))
    threading.Thread(target=_end_with_the_host, args=[channel], daemon=True).start()
    limits.limit_growth(limits.COMPILER_BYTES)
    try:
        runner = Runner(load_guest(setup), setup, channel)
    except Stop as stop:
        channel.end(stop)
    limits.end_on_limits()
    # Beside the guest's memory: its collected objects, and the copies of a request or an answer.
    limits.limit_growth(2 * setup.memory_bytes + 4 * setup.output_bytes + (128 << 20))
    channel.send(Kind.READY, b"")
    while True:
        runner.serve(channel.next_call())


def _end_with_the_host(channel: "Channel") -> None:
    try:
        os.read(0, 1)
        for path in filter(None, [channel.access.view, *map(with_its_holder, channel.access.staging)]):
            with suppress(OSError), pinned(os.path.dirname(path)) as folder:
                remove_tree(os.path.join(folder, os.path.basename(path)))
    finally:
        os._exit(0)


class Channel:
    """The socket to the host. It is also the current call's request."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(True)
        self._send = connection.sendall
        self._reader = connection.makefile("rb")
        self._sending = threading.Lock()
        self.size = self._unread = 0
        self.access = _NO_ACCESS

    def next_call(self) -> Access:
        while self._unread and (skipped := self._reader.read(min(self._unread, _JOINED_BYTES))):
            self._unread -= len(skipped)
        if len(head := self._reader.read(TO_WORKER.size)) < TO_WORKER.size:
            os._exit(0)
        access_size, self.size = TO_WORKER.unpack(head)
        self._unread = self.size
        self.access = _decode_access(self._reader.read(access_size)) if access_size else _NO_ACCESS
        return self.access

    def read(self) -> bytes:
        self._unread = 0
        return self._reader.read(self.size)

    def read_into(self, target: memoryview) -> None:
        self._unread = 0
        self._reader.readinto(target)

    def send(self, kind: Kind, body: bytes | bytearray | memoryview, memory: int = 0) -> None:
        head = FROM_WORKER.pack(kind, memory, len(body))
        with self._sending:
            if len(body) < _JOINED_BYTES:
                self._send(head + body)
            else:
                self._send(head)
                self._send(body)

    def end(self, stop: Stop) -> NoReturn:
        self.send(stop.kind, stop.text.encode(errors="replace"))
        os._exit(0)


class Streams:
    """One call's standard output and error. wasmtime may deliver them from threads of its own."""

    def __init__(self, channel: Channel, room: int) -> None:
        self.channel, self._room = channel, room
        self.output = bytearray()
        self.is_open = True
        self.lock = threading.Lock()

    def log(self, data: bytes) -> None:
        with self.lock:
            if self.is_open:  # What comes late must not reach the next caller.
                self.channel.send(Kind.LOG, data)

    def collect(self, data: bytes) -> None:
        if self.is_open:
            self.output += data
            if len(self.output) > self._room:
                self.channel.end(Stop(Kind.EXCEEDED, "output_limit_mb"))

    def close(self) -> None:
        with self.lock:
            self.is_open = False


class Runner:
    def __init__(self, guest: Guest, setup: Setup, channel: Channel) -> None:
        self._guest, self._setup, self._channel = guest, setup, channel
        # wasmtime limits each memory and table by itself, so they share the limit in equal parts.
        self._memories = self._tables = 1
        self._store: Store | None = None

    def serve(self, access: Access) -> None:
        streams = Streams(self._channel, self._setup.output_bytes)
        kind, memory = Kind.ANSWER, 0
        try:
            body = self._answer(access, streams)
        except Stop as stop:
            kind, body = stop.kind, stop.text.encode(errors="replace")
        streams.close()
        if self._store:
            memory = self._guest.memory_used()
        self._channel.send(kind, body, memory)
        if self._store:
            self._store.close()
            self._store = None

    def _answer(self, access: Access, streams: Streams) -> bytes | bytearray | memoryview:
        guest = self._guest
        try:
            store = self._instantiate(self._wasi_for(access, streams) if guest.uses_wasi else None)
            answer = guest.run(store, self._channel)
        except (ExitTrap, Exited) as exit:
            if guest.is_command and (exit.code == 0 or _is_refusal(streams.output)):
                return streams.output
            raise Stop(Kind.FAILED, f"exited with status {exit.code}") from exit
        except (Trap, WasmtimeError) as error:
            raise _stop_for(error) from error
        except MemoryError as error:
            raise Stop(Kind.EXCEEDED, "memory_limit_mb") from error
        except OSError as error:
            raise Stop(Kind.FAILED, f"could not be given its files: {error.strerror}") from error
        return streams.output if guest.is_command else answer

    def _instantiate(self, make_wasi: Callable[[], WasiConfig] | None) -> Store:
        size = self._setup.memory_bytes
        while True:
            store = Store(self._guest.engine)
            elements = limits.table_elements(size) // self._tables
            store.set_limits(size // self._memories, elements, -1, self._tables, self._memories)
            if make_wasi:
                store.set_wasi(make_wasi())
            self._store = store
            try:
                self._guest.instantiate(store)
            except WasmtimeError as error:
                if "memory count too high" in str(error) and self._memories < limits.MAX_MEMORIES:
                    self._memories += 1
                elif "table count too high" in str(error) and self._tables < limits.MAX_TABLES:
                    self._tables += 1
                else:
                    raise
                self._store = None
                store.close()
            else:
                return store

    def _wasi_for(self, access: Access, streams: Streams) -> Callable[[], WasiConfig]:
        setup, is_command = self._setup, self._guest.is_command
        request = self._channel.read() if is_command else b""
        if access.view:
            limits.limit_files(sys.maxsize)
            fill_view(access, setup.scratch_bytes)
        if access.view or access.folders:
            limits.limit_files(setup.file_bytes)
        folders = [(folder, folder, mutable) for folder, mutable in access.folders.items()]
        folders += [(access.view, "/", bool(access.edited))] if access.view else []
        folders += [(setup.data, name, False) for name in _DATA_FOLDERS] if setup.data else []

        def make() -> WasiConfig:
            wasi = WasiConfig()
            wasi.argv = [os.path.basename(setup.file)]
            if access.variables:
                wasi.env = access.variables.items()
            wasi.stdout_custom = streams.collect if is_command else streams.log
            wasi.stderr_custom = streams.log
            if is_command:
                native.set_stdin(wasi, request)
            for folder, name, mutable in folders:
                with pinned(folder) as opened:
                    wasi.preopen_dir(opened, name, mutable)
            return wasi

        return make


def _is_refusal(output: bytearray) -> bool:
    with suppress(ValueError, RecursionError):
        return not decode_answer(output).success
    return False


def _stop_for(error: Trap | WasmtimeError) -> Stop:
    backtrace, _, cause = str(error).rpartition("Caused by:")
    if not backtrace and isinstance(error, WasmtimeError) and re.search("exceeds|too high", cause):
        return unfit(error)
    reason = re.sub(r"^\s*(\d+: )?(wasm trap: )?", "", cause.strip().rpartition("\n")[2])
    return Stop(Kind.FAILED, f"trapped: {reason[:1000]}\n{backtrace.strip()[:4000]}")
