"""What wasmtime's C API offers and its Python classes do not. No other file reaches below those.

Without the pool, most of a large call goes to page faults. Without direct calls, most of a small one goes to
looking up types that were already checked when the module loaded.
"""

import ctypes
from collections.abc import Callable
from ctypes import POINTER, byref

from wasmtime import Config, Instance, Store, Trap, WasiConfig, WasmtimeError
from wasmtime import _ffi as ffi

RESIDENT_BYTES = 8 << 20
_MEMORY: object = ffi.WASMTIME_EXTERN_MEMORY.value


def use_pool(config: Config, memories: int, tables: int, table_elements: int) -> None:
    """Let each instance take over the pages of the last one, which wasmtime resets in between."""
    pool = ffi.wasmtime_pooling_allocation_config_new()
    settings = {
        "total_core_instances": 1,
        "max_core_instance_size": 64 << 20,
        "total_stacks": 0,
        "total_gc_heaps": 1,
        "total_memories": memories + 1,
        "max_memories_per_module": memories,
        "total_tables": tables,
        "max_tables_per_module": tables,
        "table_elements": table_elements,
        "linear_memory_keep_resident": RESIDENT_BYTES,
        "table_keep_resident": 1 << 16,
    }
    for name, value in settings.items():
        getattr(ffi, f"wasmtime_pooling_allocation_config_{name}_set")(pool, value)
    ffi.wasmtime_pooling_allocation_strategy_set(config.ptr(), pool)
    ffi.wasmtime_pooling_allocation_config_delete(pool)


def set_stdin(wasi: WasiConfig, data: bytes) -> None:
    """From memory, so that no request is written to disk."""
    vector = ffi.wasm_byte_vec_t()
    ffi.wasm_byte_vec_new(
        byref(vector), len(data), ctypes.cast(ctypes.c_char_p(data), POINTER(ffi.wasm_byte_t))
    )
    ffi.wasi_config_set_stdin_bytes(wasi.ptr(), byref(vector))


class Exports:
    """An instance's exports, with no check of their types: the caller must have made it."""

    # A worker runs one call at a time, so every instance can use the same buffers.
    _export = ffi.wasmtime_extern_t()
    _export_pointer, _function = ctypes.pointer(_export), ctypes.pointer(_export.of.func)
    _values = (ffi.wasmtime_val_raw_t * 2)()
    _first, _second = _values

    def __init__(self, store: Store, instance: Instance) -> None:
        self._context, self._instance = store._context(), byref(instance._instance)
        found = self._find(b"memory") and self._export.kind == _MEMORY
        self._memory = ffi.wasmtime_memory_t.from_buffer_copy(self._export.of.memory) if found else None

    def call(self, name: bytes, first: int = 0, second: int = 0) -> int:
        """Call a function that takes up to two i32. Only the bits that its result has are meaningful."""
        self._find(name)
        self._first.i32, self._second.i32 = first, second
        trap = POINTER(ffi.wasm_trap_t)()
        error = ffi.wasmtime_func_call_unchecked(self._context, self._function, self._values, 2, byref(trap))
        if error:
            raise WasmtimeError._from_ptr(error)
        if trap:
            raise Trap._from_ptr(trap)
        result: int = self._first.i64
        return result

    def memory_size(self) -> int:
        return ffi.wasmtime_memory_data_size(self._context, self._memory) if self._memory else 0

    def view(self, start: int, size: int) -> memoryview | None:
        """Part of the memory, good until the next call, or None if it lies outside."""
        if not (total := self.memory_size()) or start + size > total:
            return None
        base = ctypes.addressof(ffi.wasmtime_memory_data(self._context, self._memory).contents)
        return _memory_at(base + start, size, _WRITABLE)

    def _find(self, name: bytes) -> bool:
        return ffi.wasmtime_instance_export_get(
            self._context, self._instance, name, len(name), self._export_pointer
        )


# A ctypes array would make a new class for each size.
_WRITABLE = 0x200
_memory_at: Callable[[int, int, int], memoryview] = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int
)(("PyMemoryView_FromMemory", ctypes.pythonapi))
