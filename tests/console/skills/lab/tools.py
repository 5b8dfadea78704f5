import subprocess
from typing import Any, Literal

from skillyard import Context, InPlacePath, skill

PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "boss": {"$ref": "#/$defs/Person"}},
    "required": ["name"],
}
ORDER = {
    "type": "object",
    "properties": {
        "size": {"enum": ["small", "large", 3], "description": "How large the <b>order</b> is."},
        "count": {"type": "integer", "minimum": 0},
        "price": {"type": ["number", "null"]},
        "gift": {"type": "boolean", "default": True},
        "urgent": {"type": "boolean"},
        "weights": {"type": "array", "items": {"type": "number"}},
        "extras": {"type": "array", "items": {"enum": ["bag", "bow", "card"]}},
        "labels": {"type": "array", "items": {"type": "string"}},
        "buyer": {"anyOf": [{"$ref": "#/$defs/Person"}, {"type": "null"}]},
        "payment": {
            "oneOf": [
                {"title": "Card", "properties": {"digits": {"type": "string"}}, "required": ["digits"]},
                {"title": "Cash", "properties": {"coins": {"type": "integer"}}, "required": ["coins"]},
            ]
        },
        "text": {"type": "string"},
        "other": {"type": "object"},
    },
    "required": ["size"],
    "$defs": {"Person": PERSON},
}


@skill(parameters_schema=ORDER, category="shop")
def order(**given: Any) -> Any:
    """Place an order."""
    return given


def echo(value: Any) -> Any:
    """Give a value back. <img src=x onerror="document.title='ran'">"""
    return value


@skill(requires_confirmation=True)
def risky(value: Any) -> str:
    """Describe a value exactly."""
    return ascii(value)


async def errand(context: Context) -> str:
    """Call a skill that asks first."""
    return await context.call("lab.risky", {"value": 1})


@skill(requires_confirmation=True)
def log_in(user: str, password: str, dry_run: bool = True) -> str:
    """Ask first, and take a password."""
    return f"{user} is in"


async def chore(note: str, context: Context) -> str:
    """Count its own runs, and call a skill that asks first."""
    print("the chore starts")
    return await context.call("lab.log_in", {"user": "root", "password": "hunter2"})


def append(file: InPlacePath, line: str) -> None:
    """Add a line to a file."""
    with file.open("a") as opened:
        opened.write(f"{line}\n")


@skill(timeout_seconds=100)
def slow(context: Context) -> None:
    """Report, and then wait in a child process."""
    context.progress(1, 4, "warming up")
    print("a line of the log", flush=True)
    subprocess.run(["sleep", "99"], check=True)


def fail(how: Literal["loudly"] = "loudly") -> None:
    """Log, and then raise."""
    print("<i>about to fail</i>")
    raise ValueError("<b>no luck</b>")


@skill(permissions=["tidy"])
def tidy(folder: InPlacePath) -> None:
    """Change a folder."""
