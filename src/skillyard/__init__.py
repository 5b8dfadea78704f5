"""Skillyard runs skills for AI agents: found, validated, confined and bounded."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skillyard.skills.base import Skill
from skillyard.skills.call import Call, Context
from skillyard.skills.definition import Pack, SkillDefinition
from skillyard.skills.errors import (
    SkillConfirmationError,
    SkillDisabledError,
    SkillError,
    SkillExecutionError,
    SkillLimitError,
    SkillNotFoundError,
    SkillPermissionError,
    SkillRateError,
    SkillTimeoutError,
    SkillUnavailableError,
    SkillValidationError,
)
from skillyard.skills.function import FunctionSkill, skill, skill_param
from skillyard.skills.paths import DestinationPath, InPlacePath, InputPath, OutputPath
from skillyard.skills.protocols import SkillExecutorProtocol, SkillProtocol, SkillRegistryProtocol
from skillyard.skills.request import Progress
from skillyard.skills.result import Err, Ok, Result, SkillResult

if TYPE_CHECKING:
    from skillyard.compose.branches import ParallelSkills, SkillRouter
    from skillyard.compose.sequences import SkillChain, SkillPipeline
    from skillyard.core.executor import SkillExecutor
    from skillyard.core.registry import SkillRegistry
    from skillyard.runtime import Runtime
    from skillyard.sandbox.names import SECRET_NAMES
    from skillyard.skills.config import SkillsConfig

# Every worker imports this package, so what only a host needs is loaded when it is first named.
_HOST_NAMES = {
    "ParallelSkills": "skillyard.compose.branches",
    "Runtime": "skillyard.runtime",
    "SECRET_NAMES": "skillyard.sandbox.names",
    "SkillChain": "skillyard.compose.sequences",
    "SkillExecutor": "skillyard.core.executor",
    "SkillPipeline": "skillyard.compose.sequences",
    "SkillRegistry": "skillyard.core.registry",
    "SkillRouter": "skillyard.compose.branches",
    "SkillsConfig": "skillyard.skills.config",
}

__all__ = [
    "SECRET_NAMES",
    "Call",
    "Context",
    "DestinationPath",
    "Err",
    "FunctionSkill",
    "InPlacePath",
    "InputPath",
    "Ok",
    "OutputPath",
    "Pack",
    "ParallelSkills",
    "Progress",
    "Result",
    "Runtime",
    "Skill",
    "SkillChain",
    "SkillConfirmationError",
    "SkillDefinition",
    "SkillDisabledError",
    "SkillError",
    "SkillExecutionError",
    "SkillExecutor",
    "SkillExecutorProtocol",
    "SkillLimitError",
    "SkillNotFoundError",
    "SkillPermissionError",
    "SkillPipeline",
    "SkillProtocol",
    "SkillRateError",
    "SkillRegistry",
    "SkillRegistryProtocol",
    "SkillResult",
    "SkillRouter",
    "SkillTimeoutError",
    "SkillUnavailableError",
    "SkillValidationError",
    "SkillsConfig",
    "skill",
    "skill_param",
]


def __getattr__(name: str) -> Any:
    if name in _HOST_NAMES:
        return getattr(import_module(_HOST_NAMES[name]), name)
    raise AttributeError(f"module 'skillyard' has no attribute {name!r}")
