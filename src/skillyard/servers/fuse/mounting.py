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
    # The kernel must remember nothing: a call has no size until it has run, and each reader is checked.
    options = {"direct_io": True, "attr_timeout": 0, "entry_timeout": 0, "ro": True, "auto_unmount": True}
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
        yield
    finally:
        files.cancel_calls()
        if not finished.done():
            unmount = ["fusermount3", "-u", "-z", "-q", "--", folder]
            await asyncio.to_thread(subprocess.run, unmount, check=False)
            await asyncio.wait([ended], timeout=UNMOUNT_PATIENCE_SECONDS)


def _needs_fuse3() -> SkillUnavailableError:
    return SkillUnavailableError("mount needs Linux with FUSE 3. On Debian, run: apt-get install fuse3")
