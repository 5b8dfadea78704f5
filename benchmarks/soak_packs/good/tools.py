"""Each gives back its caller's word, so that an answer that went to the wrong call shows."""

import time

from skillyard import Context, InputPath, OutputPath


def warm(word: str) -> str:
    return word


def fresh(word: str) -> str:
    return word


async def nested(word: str, context: Context) -> str:
    return await context.call("good.warm", {"word": word})


def copy(source: InputPath, target: OutputPath) -> str:
    target.write_text(word := source.read_text())
    return word


def slow(word: str, seconds: float) -> str:
    time.sleep(seconds)
    return word
