"""The skills of the runners that call Python functions. They differ only in their grants and limits."""

from typing import Any

import runaways

from skillyard import Context, InPlacePath, InputPath, OutputPath


def act(case: str, arguments: dict[str, Any]) -> Any:
    """Run a case with nothing granted."""
    return runaways.run(case, arguments)


def roomy(case: str, arguments: dict[str, Any]) -> Any:
    """Run a case with memory to spare."""
    return runaways.run(case, arguments)


def hasty(case: str, arguments: dict[str, Any]) -> Any:
    """Run a case under a short deadline."""
    return runaways.run(case, arguments)


def online(case: str, arguments: dict[str, Any]) -> Any:
    """Run a case with the network and one variable."""
    return runaways.run(case, arguments)


def view(case: str, arguments: dict[str, Any], grant: InputPath) -> Any:
    """Run a case that may read a path."""
    return runaways.run(case, arguments)


def edit(case: str, arguments: dict[str, Any], grant: InPlacePath) -> Any:
    """Run a case that may change a folder."""
    return runaways.run(case, arguments)


def produce(case: str, arguments: dict[str, Any], grant: OutputPath) -> Any:
    """Run a case on an output file."""
    return runaways.run(case, arguments | {"path": str(grant)})


def produce_hastily(case: str, arguments: dict[str, Any], grant: OutputPath) -> Any:
    """Run a case on an output file, under a short deadline."""
    return produce(case, arguments, grant)


async def nest(name: str, depth: int, context: Context) -> int:
    """Call this skill again, and count the calls."""
    return 1 + (await context.call(name, {"name": name, "depth": depth - 1}) if depth > 1 else 0)
