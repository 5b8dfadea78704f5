"""One pack of everything that is built with componentize-py, since each build is slow."""

import os
import random
import socket
import time
from dataclasses import dataclass
from datetime import date
from enum import Enum
from pathlib import Path

from starter import count_words, greet

from skillyard import Context, OutputPath, SkillValidationError, skill

from .tools import search

__all__ = ["count_words", "describe", "greet", "misbehave", "roll", "save", "search"]


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


@dataclass
class Parcel:
    size: Size
    sent: date


@skill(name="describe_parcels", tags=["post"])
async def describe(
    parcels: list[Parcel], span: tuple[int, float], context: Context, note: Path | None = None
):
    """Take and give richer types."""
    import statistics

    context.metadata["mean"] = statistics.mean(span)
    return [parcels, parcels[0].sent.strftime("%A"), repr(span), note and note.stem, float("nan"), {1}]


def save(target: OutputPath, text: str) -> Path:
    """Write a file."""
    target.write_text(text, encoding="utf-8")
    return target


def roll() -> list[object]:
    """Show what a snapshot of the interpreter might have fixed."""
    return [random.random(), time.time(), dict(os.environ)]


def misbehave(how: str, port: int = 0) -> None:
    """Fail in one of several ways."""
    print("started", flush=True)
    match how:
        case "sleep":
            time.sleep(60)
        case "allocate":
            bytearray(300 << 20)
        case "connect":
            socket.socket().connect(("127.0.0.1", port))
        case "refuse":
            raise SkillValidationError("Say please.")
        case "raise":
            raise KeyError("missing")
