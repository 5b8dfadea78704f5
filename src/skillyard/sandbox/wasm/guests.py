"""The calling conventions: a WASI command or an exported `execute`, as a module or as a component."""

import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Protocol

from wasmtime import Config, Engine, FuncType, Linker, MemoryType, Module, Store, WasmtimeError, component

from skillyard.sandbox.wasm import native
from skillyard.sandbox.wasm.binary import is_component
from skillyard.sandbox.wasm.cache import compiled
from skillyard.sandbox.wasm.limits import MAX_MEMORIES, MAX_TABLES, data_bytes, table_elements
from skillyard.sandbox.wasm.orders import Kind, Setup, Stop

_LOW_BITS = (1 << 32) - 1
_SIGNATURES = {
    "_start": "() -> ()",
    "_initialize": "() -> ()",
    "alloc": "(i32) -> (i32)",
    "execute": "(i32, i32) -> (i64)",
}


class Request(Protocol):
    """A request that is still on its way, so that it can be read straight into the guest's memory."""

    size: int

    def read(self) -> bytes: ...
    def read_into(self, target: memoryview) -> None: ...


class Guest(ABC):
    engine: Engine
    is_command: bool
    """Whether it reads the standard input and answers on the standard output."""
    uses_wasi: bool

    @abstractmethod
    def instantiate(self, store: Store) -> None: ...

    @abstractmethod
    def run(self, store: Store, request: Request) -> bytes | memoryview:
        """The answer, unless it is a command."""

    @abstractmethod
    def memory_used(self) -> int:
        """By the latest instance, while its store is open. Memory never shrinks, so this is its peak."""


def load_guest(setup: Setup) -> Guest:
    config = Config()
    config.max_wasm_stack = 1 << 20
    try:
        wasm = Path(setup.file).read_bytes()
        if is_component(wasm):
            engine = Engine(config)
            return ComponentGuest(engine, compiled(component.Component, engine, wasm, Path(setup.cache)))
        native.use_pool(config, MAX_MEMORIES, MAX_TABLES, table_elements(setup.memory_bytes))
        engine = Engine(config)
        return ModuleGuest(engine, compiled(Module, engine, wasm, Path(setup.cache)))
    except OSError as error:
        raise Stop(Kind.UNFIT, f"it cannot be read: {error.strerror}") from error
    except WasmtimeError as error:
        raise unfit(error) from error


def unfit(error: WasmtimeError) -> Stop:
    text = " ".join(str(error).split())
    if re.search(r"(memory|table).* exceeds? (the limit|(memory|table) limits)", text):
        return Stop(Kind.EXCEEDED, "memory_limit_mb")
    if missing := re.search(r"unknown import: (`.*?`)|imports \w+ (`.*?`), but", text):
        wanted = missing[1] or missing[2]
        return Stop(Kind.UNFIT, f"it imports {wanted}, and only WASI is provided. Build it without that")
    return Stop(Kind.UNFIT, f"wasmtime refuses it ({text[:1000]}). Build it again")


class ModuleGuest(Guest):
    def __init__(self, engine: Engine, module: Module) -> None:
        self.engine = engine
        exports = {export.name: export.type for export in module.exports}
        self.is_command = "execute" not in exports
        self.uses_wasi = bool(module.imports)
        self._initializes = "_initialize" in exports
        if self.is_command and "_start" not in exports:
            raise Stop(Kind.UNFIT, "it exports neither `execute` nor `_start`. Export one of them")
        needed = ["_start"] if self.is_command else ["execute", "alloc"] + ["_initialize"] * self._initializes
        for name in needed:
            if _signature(exports.get(name)) != _SIGNATURES[name]:
                raise Stop(Kind.UNFIT, f"it must export `{name}` as a function {_SIGNATURES[name]}")
        if not (self.is_command or isinstance(exports.get("memory"), MemoryType)):
            raise Stop(Kind.UNFIT, "it must export its memory as `memory`")
        linker = Linker(engine)
        linker.define_wasi()
        self._linked = linker.instantiate_pre(module)
        self._exports: native.Exports | None = None

    def instantiate(self, store: Store) -> None:
        self._exports = None
        self._exports = native.Exports(store, self._linked.instantiate(store))

    def run(self, store: Store, request: Request) -> bytes | memoryview:
        exports = self._exports
        assert exports
        if self.is_command:
            exports.call(b"_start")
            return b""
        if self._initializes:
            exports.call(b"_initialize")
        if not (start := exports.call(b"alloc", request.size) & _LOW_BITS):
            raise Stop(Kind.EXCEEDED, "memory_limit_mb")
        if (target := exports.view(start, request.size)) is None:
            raise Stop(Kind.FAILED, "returned from `alloc` a place outside its memory")
        request.read_into(target)
        place = exports.call(b"execute", start, request.size)
        if (answer := exports.view(place >> 32 & _LOW_BITS, place & _LOW_BITS)) is None:
            raise Stop(Kind.FAILED, "returned a place outside its memory. Return address << 32 | length")
        return answer

    def memory_used(self) -> int:
        return self._exports.memory_size() if self._exports else 0


def _signature(kind: object) -> str:
    if not isinstance(kind, FuncType):
        return ""
    return f"({', '.join(map(str, kind.params))}) -> ({', '.join(map(str, kind.results))})"


class ComponentGuest(Guest):
    uses_wasi = True

    def __init__(self, engine: Engine, code: component.Component) -> None:
        self.engine, self._code = engine, code
        exports = code.type.exports(engine)
        self.is_command = "execute" not in exports
        if self.is_command:
            interface = next((name for name in exports if name.startswith("wasi:cli/run@0.2.")), "")
            entry = code.get_export_index("run", code.get_export_index(interface)) if interface else None
        else:
            entry = code.get_export_index("execute") if _maps_text(exports["execute"].ty) else None
        if entry is None:
            wanted = "`execute: func(request: string) -> string` or `wasi:cli/run`"
            raise Stop(Kind.UNFIT, f"it must export {wanted}")
        self._entry = entry
        self._linker = component.Linker(engine)
        self._linker.add_wasip2()
        self._baseline = 0
        self._check_imports()

    def instantiate(self, store: Store) -> None:
        self._baseline = data_bytes()
        self._instance = self._linker.instantiate(store, self._code)

    def run(self, store: Store, request: Request) -> bytes | memoryview:
        function = self._instance.get_func(store, self._entry)
        if function is None:
            raise Stop(Kind.UNFIT, "its `run` is not a function")
        if not self.is_command:
            answer: str = function(store, request.read().decode())
            return answer.encode()
        if getattr(function(store), "tag", "ok") != "ok":
            raise Exited(1)
        return b""

    def memory_used(self) -> int:
        # A component exports no memory, so this is how much the process has grown.
        return max(data_bytes() - self._baseline, 0)

    def _check_imports(self) -> None:
        """Imports are resolved before any code runs, and with no room for an instance, none does."""
        with Store(self.engine) as store:
            store.set_limits(instances=0)
            try:
                self._linker.instantiate(store, self._code)
            except WasmtimeError as error:
                if "instance count" not in str(error):
                    raise


class Exited(Exception):
    def __init__(self, code: int) -> None:
        self.code = code


def _maps_text(kind: object) -> bool:
    if not isinstance(kind, component.FuncType):
        return False
    types = [*(parameter for _, parameter in kind.params), kind.result]
    return len(types) == 2 and all(isinstance(one, component.String) for one in types)
