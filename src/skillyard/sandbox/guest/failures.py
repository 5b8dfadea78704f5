"""What a worker tells the host of an exception."""

import errno
import os
import sys
import traceback
from contextlib import suppress

from skillyard.sandbox.messages import Failure
from skillyard.skills import jsonvalue
from skillyard.skills.errors import SkillError, SkillPermissionError, as_skill_error, only_cause

_MAX_TRACEBACK_LENGTH = 16_000


def describe_failure(error: BaseException, name: str) -> Failure:
    error = only_cause(error)
    told = as_skill_error(error, name)
    number = error.errno if isinstance(error, OSError) else None
    if number in (errno.EACCES, errno.EPERM, errno.EROFS):
        told = SkillPermissionError(told.message)
    limit = ""
    if isinstance(error, MemoryError) or number == errno.ENOMEM or "can't start new thread" in told.message:
        limit = "memory_limit_mb"
    elif number == errno.EFBIG:
        limit = "file_limit_mb"
    elif number == errno.ENOSPC and _scratch_is_full():
        limit = "scratch_limit_mb"
    # A dotted name lacks only a part of something that is there, so installing would not help.
    missing = (
        error.name if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name else ""
    )
    lines = "" if told is error else "".join(traceback.format_exception(error))[-_MAX_TRACEBACK_LENGTH:]
    metadata = None
    with suppress(SkillError):
        metadata = jsonvalue.copy_output(told.metadata, name) or None
    text = lines.encode(errors="replace").decode()
    return Failure(told.code, told.message, bool(told.retryable), limit, missing, text, metadata)


def _scratch_is_full() -> bool:
    """Without namespaces it lies on the machine's disk, and no setting of ours would help."""
    folder = os.environ.get("TMPDIR", "/")
    return sys.platform == "linux" and os.path.ismount(folder) and not os.statvfs(folder).f_bavail
