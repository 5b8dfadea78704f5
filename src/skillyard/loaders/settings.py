"""Checks the operator's `pack_settings` against the packs that have loaded."""

import logging

from skillyard.core.registry import SkillRegistry
from skillyard.sandbox.functions import ConfinedFunction
from skillyard.skills.builtin_settings import builtin_schemas
from skillyard.skills.errors import did_you_mean
from skillyard.skills.pack_settings import PackSettings

logger = logging.getLogger("skillyard")


def check_pack_settings(registry: SkillRegistry) -> None:
    """Raises ValueError, which names each faulty key."""
    problems = [problem for pack in registry.config.pack_settings for problem in _problems(registry, pack)]
    if problems:
        raise ValueError(" ".join(problems))


def _problems(registry: SkillRegistry, pack: str) -> list[str]:
    config = registry.config
    if pack in registry.broken_packs:
        return []
    if pack in registry.packs:
        functions = [entry.skill for entry in registry.entries(pack)]
        found = [each.pack_settings for each in functions if isinstance(each, ConfinedFunction)]
        settings = next(filter(None, found), None)
    elif pack in builtin_schemas():  # One that is off
        written = builtin_schemas()[pack]
        settings = PackSettings(config, pack, written, builtin=True) if written else None
    else:
        hint = did_you_mean(pack, [*registry.packs, *builtin_schemas()])
        problem = f"pack_settings names the pack {pack!r}, which is not loaded.{hint}"
        if not config.nats:
            return [problem]
        # One file may serve a caller and the workers that have the pack.
        logger.warning("%s", problem)
        return []
    if settings is None:
        return [f"pack_settings names {pack}, which takes no settings. Its pack.yaml declares none."]
    return settings.problems()
