"""The closed set of ways in which a call can fail. The manual's table of errors is generated from it."""

from collections.abc import Iterable
from typing import Any, ClassVar

MAX_MESSAGE_LENGTH = 8000
RETRY_AFTER = "retry_after_seconds"


def as_unicode(text: str) -> str:
    """With escapes for what cannot be encoded, such as the bytes of a file name that is not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


class SkillError(Exception):
    """A failed call. The message names the cause and the fix."""

    code: ClassVar[str] = "failed"
    exit_code: ClassVar[int] = 1
    http_status: ClassVar[int] = 422  # Not 500: a skill's own failure is no fault of the server.
    duration_ms = 0.0
    call_id = 0
    is_refusal = False
    """Whether the call ended before its skill had started, so that nothing was done."""

    def __init__(self, message: str, *, retryable: bool = False, metadata: dict[str, Any] | None = None):
        message = str(message)
        if len(message) > MAX_MESSAGE_LENGTH:
            message = f"{message[:MAX_MESSAGE_LENGTH]} [cut]"
        self.message = as_unicode(message)
        self.retryable = retryable
        self.metadata = metadata or {}
        super().__init__(self.message)

    @property
    def with_code(self) -> str:
        """The form in which every front shows it: `code: message`."""
        return f"{self.code}: {self.message}"


class SkillExecutionError(SkillError):
    """The skill raised, crashed or gave an answer that cannot be used."""


class SkillValidationError(SkillError):
    """The arguments do not fit, or a file is missing or in the way."""

    code, exit_code, http_status = "invalid_params", 2, 400


class SkillNotFoundError(SkillError):
    """There is no such skill."""

    code, exit_code, http_status = "not_found", 3, 404


class SkillDisabledError(SkillError):
    """The operator has turned the skill off, with `registry.disable`."""

    code, exit_code, http_status = "disabled", 4, 409


class SkillPermissionError(SkillError):
    """A permission, grant or confirmation is lacking, or the sandbox refused something."""

    code, exit_code, http_status = "permission_denied", 5, 403


class SkillConfirmationError(SkillError):
    """The skill needs confirmation, and there is nobody to ask."""

    code, exit_code, http_status = "confirmation_required", 6, 428


class SkillTimeoutError(SkillError):
    """The deadline passed."""

    code, exit_code, http_status = "timeout", 7, 504


class SkillLimitError(SkillError):
    """The call passed a limit on memory, processes, disk, output or nested calls."""

    code, exit_code, http_status = "limit_exceeded", 8, 422


class SkillRateError(SkillLimitError):
    """The user is over one of its `user_limits`. The metadata says how many seconds to wait."""

    http_status = 429


class SkillUnavailableError(SkillError):
    """A library or confinement is missing, or the pack did not load."""

    code, exit_code, http_status = "unavailable", 9, 503


ERROR_BY_CODE: dict[str, type[SkillError]] = {kind.code: kind for kind in SkillError.__subclasses__()}


def error_with_code(
    code: str, message: str, retryable: bool = False, metadata: dict[str, Any] | None = None
) -> SkillError:
    kind = ERROR_BY_CODE.get(code, SkillExecutionError)
    if kind is SkillLimitError and metadata and RETRY_AFTER in metadata:
        kind = SkillRateError
    return kind(message, retryable=retryable, metadata=metadata)


def only_cause(error: BaseException) -> BaseException:
    """A task group wraps what went wrong in an exception that says nothing of it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def as_skill_error(error: BaseException, skill_name: str) -> SkillError:
    """What a caller is told of an exception: its message, and never its traceback."""
    if isinstance(error := only_cause(error), SkillError):
        return error
    detail = f"{type(error).__name__}: {error}".removesuffix(": ")
    return SkillExecutionError(f"{skill_name} raised {detail}")


def nearest_choice(word: str, choices: Iterable[str], likeness: float = 0.6) -> str | None:
    from difflib import get_close_matches

    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(word[:200].casefold(), by_folded, n=1, cutoff=likeness)
    return by_folded[nearest[0]] if nearest else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, with a leading space, or nothing."""
    nearest = nearest_choice(word, choices)
    return "" if nearest is None else f" Did you mean {nearest!r}?"
