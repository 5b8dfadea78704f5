"""Mounts the file system, and unmounts it however the work ends."""

import asyncio
import os
import shutil
import subprocess
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager

from skillyard.runtime import Runtime
from skillyard.skills.call import Confirm
from skillyard.skills.errors import SkillUnavailableError
from skillyard.skills.extras import how_to_add

SPARE_THREADS = 16
UNMOUNT_PATIENCE_SECONDS = 1
UNMOUNT_UNLESS_DISMISSED = 'trap "" INT TERM HUP; read -r line || exec fusermount3 -u -z -q -- "$0"'
"""Its input ends when this process does, even by SIGKILL. libfuse's own auto_unmount leaves the folder broken
if it looks while the kernel is still cutting the connection."""


@asynccontextmanager
async def mounted(
    runtime: Runtime, folder: str, user_id: str | None = None, confirm: Confirm | None = None
) -> AsyncIterator[None]:
    os.environ.setdefault("FUSE_LIBRARY_NAME", "fuse3")  # mfusepy would prefer version 2.
    try:
        import mfusepy
    except ImportError as error:
        raise SkillUnavailableError(f"mount needs an extra. {how_to_add('fuse')}") from error
    except OSError as error:
        raise _needs_fuse3() from error
    if not shutil.which("fusermount3"):
        raise _needs_fuse3()
    from skillyard.servers.fuse.filesystem import FileSystem

    files = FileSystem(runtime, user_id, confirm)
    # The kernel must remember no name or content: a call has no size until it has run, and each reader is
    # checked. It must remember the folder's own attributes, which the runtime often asks for: a process that
    # is killed while it waits for its own answer can never end.
    options = {"direct_io": True, "entry_timeout": 0, "attr_timeout": 10**9, "ro": True}
    if mfusepy.fuse_version_minor >= 12:  # Before, there was no limit.
        options |= {"max_threads": files.max_waiting + SPARE_THREADS, "max_idle_threads": SPARE_THREADS}
    finished: Future[None] = Future()

    def serve() -> None:
        try:
            mfusepy.FUSE(files, folder, foreground=True, fsname="skillyard", subtype="skillyard", **options)
        except RuntimeError:
            pass  # It holds only an exit code. libfuse has written the reason to stderr.
        finally:
            finished.set_result(None)

    watcher = subprocess.Popen(
        ["sh", "-c", UNMOUNT_UNLESS_DISMISSED, folder], stdin=subprocess.PIPE, start_new_session=True
    )
    # A daemon, since a shell that still stands in the folder keeps libfuse's loop running.
    threading.Thread(target=serve, name="fuse", daemon=True).start()
    ended = asyncio.wrap_future(finished)
    try:
        await asyncio.wait([ended, files.mounted], return_when=asyncio.FIRST_COMPLETED)
        if not files.mounted.done():
            raise SkillUnavailableError(
                f"{folder} could not be mounted. Check that you can write to it and to /dev/fuse. "
                "A container needs --device /dev/fuse --cap-add SYS_ADMIN."
            )
        await asyncio.to_thread(os.stat, folder)  # From here on the kernel has its attributes.
        yield
    finally:
        files.cancel_calls()
        await asyncio.to_thread(watcher.communicate, b"dismissed\n" if finished.done() else b"")
        await asyncio.wait([ended], timeout=UNMOUNT_PATIENCE_SECONDS)


def _needs_fuse3() -> SkillUnavailableError:
    return SkillUnavailableError("mount needs Linux with FUSE 3. On Debian, run: apt-get install fuse3")
