"""Skills that the tests of this folder share."""

import base64
from dataclasses import dataclass

from skillyard import FunctionSkill, SkillDefinition

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
TEXT = "".join(f"línea {n} 語\n" for n in range(20_000))
ROWS = [{"n": n, "name": f"row {n}"} for n in range(10_000)]


@dataclass
class Place:
    city: str
    floor: int = 1


async def add(a: int, b: int = 10) -> int:
    """Add two integers."""
    return a + b


async def report() -> dict:
    """Give a long report."""
    return {"text": TEXT, "rows": ROWS, "pages": 117}


async def count(rows: list[dict]) -> int:
    """Count rows."""
    return len(rows)


async def chart() -> dict:
    """Draw a chart."""
    return {"title": "Sales", "image": {"mime_type": "image/png", "data": PNG}}


def echoing(schema=None, name="echo", description="Give back the arguments.", **fields):
    async def echo(**arguments):
        return arguments

    return FunctionSkill(echo, SkillDefinition(name, description, schema or {"type": "object"}, **fields))


def giving(value, name="give", **fields):
    async def give():
        return value

    return FunctionSkill(give, SkillDefinition(name, "Give a value.", **fields))


def taking(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}
