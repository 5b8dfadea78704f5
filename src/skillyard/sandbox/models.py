"""Gives a built-in pack the models that are installed at the time of a call."""

from dataclasses import replace
from functools import lru_cache

from skillyard.models.store import installed_models
from skillyard.sandbox.messages import Invoke
from skillyard.sandbox.spawner import Program
from skillyard.skills.call import Call
from skillyard.skills.config import SkillsConfig


def with_models(program: Program, config: SkillsConfig, call: Call, order: Invoke) -> Program:
    """The program that may read them. Other models make another program, and so get another worker."""
    folders = installed_models(config, program.models)
    order.settings = {**(order.settings or {}), "models": folders}
    # The next call may find another model, and so another answer.
    for each in call.with_callers():
        each.is_cacheable = False
    return _reading(program, *filter(None, folders.values()))


@lru_cache(maxsize=64)
def _reading(program: Program, *folders: str) -> Program:
    return replace(program, readable=(*program.readable, *folders))
