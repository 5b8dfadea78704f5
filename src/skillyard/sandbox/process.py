"""A worker process as the host sees it, however it was started."""

import asyncio
import os
import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

import skillyard
from skillyard.sandbox.messages import LENGTH_DIGITS, Checkpointed, Ended, Policy, Warm
from skillyard.skills import jsonvalue

if TYPE_CHECKING:
    from skillyard.sandbox.gateway.link import Link

_LARGEST_TO_COPY = 1 << 16


class Process(ABC):
    confined: bool
    link: "Link"
    """Its way to the network. The spawner sets it."""
    policy: Policy | None = None
    change_id = ""
    """The change that it is making to the workspace, once it has begun one."""
    limitation = ""
    """What its sandbox cannot do on this machine, and how to mend that."""

    def __init__(self) -> None:
        self.ended: asyncio.Future[Ended] = asyncio.get_running_loop().create_future()
        """Done once every process that it started is gone, and all that they wrote is delivered."""
        self.drained = asyncio.Event()
        """Clear while the host holds input that the process has yet to take."""
        self.drained.set()
        self.on_stdout: Callable[[bytes], None] = lambda _: None
        self.on_stderr: Callable[[bytes], None] = lambda _: None
        self.ended.add_done_callback(self._forget_readers)

    def _forget_readers(self, _: object) -> None:
        """They refer back to it, and the cycle would keep a worker's call and buffers in memory."""
        self.on_stdout = self.on_stderr = lambda _: None

    def send(self, message: object, then: bytes = b"") -> None:
        self.send_encoded(jsonvalue.encode(message), then)

    def send_encoded(self, body: bytes, then: bytes = b"") -> None:
        parts = [b"%0*d" % (LENGTH_DIGITS, len(body)), body, then]
        for part in parts if len(body) > _LARGEST_TO_COPY else [b"".join(parts)]:
            self.write(part)

    @abstractmethod
    def write(self, data: bytes) -> None: ...

    @abstractmethod
    def close_input(self) -> None:
        """Close the standard input once all that was written has gone out."""

    @abstractmethod
    def kill(self) -> None: ...

    def dismiss(self) -> None:
        """Kill a worker that has done its work. Unlike `kill`, this leaves its changes in place."""
        self.kill()

    def signal_command(self, command: int, number: int) -> None:
        """Signal the processes of one shell command. Where they cannot be told apart, all are killed."""
        self.kill()

    def set_resting(self, is_resting: bool) -> None:  # noqa: B027 (only a supervisor spends time on it)
        """For a shell session: whether it is idle."""

    async def checkpoint(self, title: str) -> Checkpointed:
        """Close its current change. `changes.calls.checkpoint` is the way to use this."""
        return Checkpointed(0)

    def take_refusals(self) -> dict[str, str]:
        """By kind, the latest thing that the sandbox has refused it since this was last asked."""
        return {}

    def has_own_disk(self) -> bool:
        """Whether its scratch folder is a file system of just the size that it may use."""
        return False

    def can_take_orders(self) -> bool:
        return not self.ended.done()

    async def wait(self) -> Ended:
        return await asyncio.shield(self.ended)

    async def stop(self) -> Ended:
        self.kill()
        return await self.wait()

    def collect_stderr(self) -> None:  # noqa: B027 (otherwise the text only comes a little later)
        """Deliver now what it has written so far."""

    def report_loaded(self, loaded: Warm) -> None:  # noqa: B027 (only a supervisor can start workers warm)
        """Pass on what the worker had to load."""

    def set_paused(self, paused: bool) -> None:  # noqa: B027 (an unconfined process is left running)
        """Keep an idle worker from running at all."""


def python_command(module: str) -> list[str]:
    """Runs `main` of one of our modules with none of the host's settings, but with its packages."""
    homes = [os.path.dirname(os.path.dirname(str(package.__file__))) for package in (skillyard, msgspec)]
    homes += [entry for entry in sys.path if os.path.basename(entry) == "site-packages"]
    program = (
        "import sys; sys.path += [entry for entry in sys.argv[1:] if entry not in sys.path]; "
        f"del sys.argv[1:]; from {module} import main; main()"
    )
    return [sys.executable, "-I", "-X", "utf8", "-c", program, *dict.fromkeys(homes)]


def worker_environment(granted: dict[str, str]) -> dict[str, str]:
    path = [os.path.dirname(sys.executable), "/usr/local/bin", *os.defpath.split(os.pathsep)]
    needed = {
        name: os.environ[name] for name in ("TMPDIR", "SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ
    }
    # git stops if it finds a system file that it may not read, and that file can hold credentials.
    git = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
    tar = {"TAR_OPTIONS": "--no-same-owner"}  # As root, it would fail to give files away.
    return {"PATH": os.pathsep.join(path), "LANG": "C.UTF-8", **git, **tar, **needed, **granted}


def kill_group(group: int) -> None:
    """On Windows, which has no such groups, only the process that would lead it."""
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(group, signal.SIGTERM)
        else:
            os.killpg(group, signal.SIGKILL)


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    with suppress(ValueError):
        return f"died of signal {signal.Signals(-status).name}"
    return f"died of signal {-status}"
