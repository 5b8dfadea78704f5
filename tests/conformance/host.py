"""A host program that the tests drive over its standard streams, with a line of JSON for each order."""

import asyncio
import ctypes
import errno
import importlib
import json
import os
import select
import signal
import struct
import subprocess
import sys
import tempfile
from contextlib import suppress

from skillyard import Runtime, SkillsConfig, skill
from skillyard.sandbox.linux import landlock, seccomp
from skillyard.sandbox.linux.syscalls import NUMBERS, syscall
from skillyard.skills.result import envelope

_PR_SET_PTRACER, _ANYONE = 0x59616D61, ctypes.c_long(-1)
_LONGEST_CONTROL_OUTPUT = 1 << 20


def tell(**message):
    print(json.dumps(message), flush=True)


def in_process() -> int:
    """Give the id of the process that this runs in."""
    return os.getpid()


def run_under(outer_filter):
    """`docker` refuses what Docker's default profile does. `listener` takes a process's only listener."""
    refused = ("pidfd_getfd", "kcmp", "unshare", "setns", "mount") if outer_filter == "docker" else ()
    program = [(0x20, 0, 0, 0)]
    for name in refused:
        program += [(0x15, 0, 1, NUMBERS[name]), (0x06, 0, 0, 0x50000 | errno.EPERM)]
    code = b"".join(struct.pack("HBBI", *instruction) for instruction in [*program, (0x06, 0, 0, 0x7FFF0000)])
    syscall("prctl", landlock.PR_SET_NO_NEW_PRIVS, 1)
    seccomp.install(code, 0, with_broker=outer_filter == "listener")


class Orders:
    def __init__(self):
        self.tasks = {}
        self.signals = 0
        signal.signal(signal.SIGUSR1, self._count_signal)

    def _count_signal(self, *_):
        self.signals += 1

    async def open(self, _, settings, functions, landlock_abi):
        if landlock_abi is not None:
            landlock.abi_version = lambda: landlock_abi
        self.runtime = Runtime(SkillsConfig(**settings))
        await self.runtime.start()
        self.runtime.registry.register(skill(in_process))
        for folder, module_name, name, options in functions:
            sys.path.insert(0, folder)
            sys.importing_own_functions = True
            function = getattr(importlib.import_module(module_name), name)
            self.runtime.registry.register(skill(function, **options))
        return {"pid": os.getpid(), "broken": self.runtime.registry.broken_packs}

    async def missing_facilities(self, _):
        return dict(await self.runtime.pool.spawner.backend.missing_facilities())

    async def close(self, _):
        await self.runtime.close()

    async def execute(self, number, name, params, user):
        def on_log(text):
            if "started" in text:
                tell(started=number)

        return envelope(await self.runtime.executor.execute(name, params, user, on_log=on_log))

    async def execute_unaware(self, number, killed, name, params):
        """Kill these, and call before the event loop can hear of it."""
        for pid in killed:
            with suppress(ProcessLookupError), open(os.pidfd_open(pid)) as process:
                signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
                select.select([process], [], [])
        return await self.execute(number, name, params, None)

    async def cancel(self, _, order):
        self.tasks[order].cancel()

    async def signals_received(self, _):
        return self.signals

    async def control(self, _, command):
        """Run a command as this user, with no sandbox. Files take its output, as its children may linger."""
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
            size = output.tell() + errors.tell()
            output.seek(0)
            errors.seek(0)
            if status:
                raise RuntimeError(f"The control failed: {errors.read(4000).decode()}")
            return json.load(output) if size < _LONGEST_CONTROL_OUTPUT else size >> 20

    async def obey(self, number, verb, details):
        try:
            tell(done=number, value=await getattr(self, verb)(number, **details))
        except asyncio.CancelledError:
            tell(done=number, value="cancelled")
        except Exception as error:
            tell(done=number, raised=repr(error))
        finally:
            del self.tasks[number]


async def main():
    # Where Yama is on, it would stop the controls too, and the sandbox would get the credit.
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, _ANYONE, 0, 0, 0)
    orders, lines = Orders(), asyncio.StreamReader(limit=1 << 24)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    async for line in lines:
        number, verb, details = json.loads(line)
        orders.tasks[number] = asyncio.create_task(orders.obey(number, verb, details))
    await orders.runtime.close()


if __name__ == "__main__":
    if sys.argv[1]:
        run_under(sys.argv[1])
    asyncio.run(main())
