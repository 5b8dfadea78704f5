"""What a worker tells the host of an exception."""

import errno
import os
import traceback

from skillyard.sandbox.messages import Failure
from skillyard.skills.errors import SkillPermissionError, as_skill_error

SCRIPT_RULES = (
    "A script reaches only the workspace, without its secrets and settings, and its TMPDIR; "
    "read_paths and write_paths widen that."
)
_MAX_TRACEBACK_LENGTH = 16_000


def describe_failure(error: BaseException, name: str, rules: str) -> Failure:
    """`rules` says what this kind of skill may touch, for when the sandbox has refused it something."""
    told = as_skill_error(error, name)
    number = error.errno if isinstance(error, OSError) else None
    if number in (errno.EACCES, errno.EPERM, errno.EROFS):
        network = "It has the network only if its pack.yaml sets execution.requires_network."
        told = SkillPermissionError(f"{told.message}. {rules} {network}")
    limit = ""
    if isinstance(error, MemoryError) or number == errno.ENOMEM:
        limit = "memory_limit_mb"
    elif number == errno.EFBIG:
        limit = "file_limit_mb"
    elif number == errno.ENOSPC and _scratch_is_own_file_system():
        limit = "scratch_limit_mb"
    missing = error.name or "" if isinstance(error, ModuleNotFoundError) else ""
    lines = "" if told is error else "".join(traceback.format_exception(error))[-_MAX_TRACEBACK_LENGTH:]
    return Failure(
        told.code, told.message, told.retryable, limit, missing, lines.encode(errors="replace").decode()
    )


def _scratch_is_own_file_system() -> bool:
    """Otherwise it is the machine's disk that is full, and no setting of ours would help."""
    return os.path.ismount(os.environ.get("TMPDIR", "/"))
