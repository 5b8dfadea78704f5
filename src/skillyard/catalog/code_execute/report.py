"""What the caller is told of the code's failure."""

import errno
import traceback

from skillyard import (
    SkillConfirmationError,
    SkillError,
    SkillExecutionError,
    SkillLimitError,
    SkillPermissionError,
    SkillTimeoutError,
)

from .program import FILENAME

_LIMIT_ERRNOS = (errno.ENOMEM, errno.EFBIG, errno.ENOSPC)
_REFUSAL_ERRNOS = (errno.EACCES, errno.EPERM, errno.EROFS)
_KEEP_THEIR_CODE = (SkillLimitError, SkillTimeoutError, SkillPermissionError, SkillConfirmationError)
_RULES = "The code has no network. It reads only input_paths, and writes only its current folder and TMPDIR."


def explain(error: BaseException, stdout: str, stderr: str) -> BaseException:
    """An error that holds the line, the traceback and what was printed, within the length of a message."""
    cause = error
    while isinstance(cause, BaseExceptionGroup):
        cause = cause.exceptions[0]
    number = cause.errno if isinstance(cause, OSError) else None
    if isinstance(cause, MemoryError) or number in _LIMIT_ERRNOS:
        return cause  # The runtime knows which limit that is, and how to raise it.
    kind = type(cause) if type(cause) in _KEEP_THEIR_CODE else SkillExecutionError
    advice = ""
    if number in _REFUSAL_ERRNOS or type(cause).__name__ in ("gaierror", "URLError"):
        kind, advice = SkillPermissionError, _RULES
    elif isinstance(cause, ModuleNotFoundError):
        advice = "The code cannot install packages. Use one that is installed, or the standard library."
    elif isinstance(cause, TypeError) and "await" in str(cause):
        advice = "call_skill gives the output itself. To await a skill, use call_skill_async."
    lines = [
        line for frame, line in traceback.walk_tb(cause.__traceback__) if frame.f_code.co_filename == FILENAME
    ]
    if isinstance(cause, SyntaxError) and cause.filename == FILENAME and cause.lineno:
        lines.append(cause.lineno)
    name = cause.code if isinstance(cause, SkillError) else type(cause).__name__
    detail = cause.msg if isinstance(cause, SyntaxError) else str(cause)
    summary = _shortened(f"{name}: {detail}".removesuffix(": "), 1000)
    parts = [
        f"The code failed{f' at line {lines[-1]}' if lines else ''}: {summary}",
        advice,
        _shortened(_traceback(error), 2500),
        stdout and f"stdout:\n{_shortened(stdout, 2500)}",
        stderr and f"stderr:\n{_shortened(stderr, 1500)}",
    ]
    return kind("\n".join(part.rstrip("\n") for part in parts if part))


def _traceback(error: BaseException) -> str:
    """With the code's own frames only, since it can mend no others."""
    whole = traceback.TracebackException.from_exception(error)
    pending = [whole]
    while pending:
        told = pending.pop()
        told.stack[:] = [frame for frame in told.stack if frame.filename == FILENAME]
        pending += filter(None, (told.__cause__, told.__context__, *(told.exceptions or ())))
    return "".join(whole.format())


def _shortened(text: str, length: int) -> str:
    if (extra := len(text) - length) <= 0:
        return text
    return f"{text[: length // 2]}\n[{extra} characters left out]\n{text[-length // 2 :]}"
