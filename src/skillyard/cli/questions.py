"""Questions to the person at the terminal. With no terminal, nothing is asked."""

import os
import sys

from skillyard.cli import output


def can_ask() -> bool:
    return os.isatty(0) and sys.stderr.isatty()


def ask(question: str) -> str:
    output.write(sys.stderr, f"{output.one_line(question)} ")
    answer = sys.stdin.readline()
    if not answer.endswith("\n"):
        output.note("")
    return answer.strip()


def agrees(question: str) -> bool:
    return can_ask() and ask(f"{question} [y/N]").lower() in ("y", "yes")
