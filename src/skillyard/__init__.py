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
    did_you_mean,
)
from skillyard.skills.function import FunctionSkill, skill, skill_param
from skillyard.skills.paths import (
    STAGING_NAME,
    DestinationPath,
    InPlacePath,
    InputPath,
    OutputPath,
    final_place,
)
from skillyard.skills.protocols import SkillExecutorProtocol, SkillProtocol, SkillRegistryProtocol
from skillyard.skills.request import Progress
from skillyard.skills.result import Err, Ok, Result, SkillResult

if TYPE_CHECKING:
    from skillyard.compose.branches import ParallelSkills, SkillRouter
    from skillyard.compose.sequences import SkillChain, SkillPipeline
    from skillyard.core.executor import SkillExecutor
    from skillyard.core.registry import SkillRegistry
    from skillyard.runtime import Runtime
    from skillyard.sandbox.names import CONFIG_NAMES, OBEYED_NAMES, SECRET_NAMES
    from skillyard.search import Document, SearchIndex
    from skillyard.search.terms import Analyzer, fold, spell_out
    from skillyard.skills.config import SkillsConfig
    from skillyard.skills.extras import how_to_add
    from skillyard.skills.hiding import Redactor
    from skillyard.skills.hosts import HostRule, address_in, parse_host
    from skillyard.skills.schema import check_expansion

# Every worker imports this package, so what only a host needs is loaded when it is first named.
_HOST_NAMES = {
    "Analyzer": "skillyard.search.terms",
    "CONFIG_NAMES": "skillyard.sandbox.names",
    "Document": "skillyard.search",
    "HostRule": "skillyard.skills.hosts",
    "OBEYED_NAMES": "skillyard.sandbox.names",
    "ParallelSkills": "skillyard.compose.branches",
    "Redactor": "skillyard.skills.hiding",
    "Runtime": "skillyard.runtime",
    "SECRET_NAMES": "skillyard.sandbox.names",
    "SearchIndex": "skillyard.search",
    "SkillChain": "skillyard.compose.sequences",
    "SkillExecutor": "skillyard.core.executor",
    "SkillPipeline": "skillyard.compose.sequences",
    "SkillRegistry": "skillyard.core.registry",
    "SkillRouter": "skillyard.compose.branches",
    "SkillsConfig": "skillyard.skills.config",
    "address_in": "skillyard.skills.hosts",
    "check_expansion": "skillyard.skills.schema",
    "fold": "skillyard.search.terms",
    "how_to_add": "skillyard.skills.extras",
    "parse_host": "skillyard.skills.hosts",
    "spell_out": "skillyard.search.terms",
}

__all__ = [
    "CONFIG_NAMES",
    "OBEYED_NAMES",
    "SECRET_NAMES",
    "STAGING_NAME",
    "Analyzer",
    "Call",
    "Context",
    "DestinationPath",
    "Document",
    "Err",
    "FunctionSkill",
    "HostRule",
    "InPlacePath",
    "InputPath",
    "Ok",
    "OutputPath",
    "Pack",
    "ParallelSkills",
    "Progress",
    "Redactor",
    "Result",
    "Runtime",
    "SearchIndex",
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
    "address_in",
    "check_expansion",
    "did_you_mean",
    "final_place",
    "fold",
    "how_to_add",
    "parse_host",
    "skill",
    "skill_param",
    "spell_out",
]


def __getattr__(name: str) -> Any:
    if name in _HOST_NAMES:
        return getattr(import_module(_HOST_NAMES[name]), name)
    raise AttributeError(f"module 'skillyard' has no attribute {name!r}")
