"""Gives a call its pack's settings, and lets its worker read the files and models that they name."""

from dataclasses import replace
from functools import lru_cache

from skillyard.sandbox.backend import Program
from skillyard.sandbox.messages import Invoke
from skillyard.skills.call import Call
from skillyard.skills.pack_settings import PackSettings


def with_settings(program: Program, settings: PackSettings, call: Call, order: Invoke) -> Program:
    """The program that runs the call. Other files make another program, and so get another worker."""
    order.settings, readable = settings.resolve()
    if settings.model_kinds or readable:
        # The next call may find another model or file, and so give another answer.
        call.keep_out_of_cache()
    return _reading(program, *readable) if readable else program


@lru_cache(maxsize=64)
def _reading(program: Program, *paths: str) -> Program:
    return replace(program, readable=(*program.readable, *paths))
