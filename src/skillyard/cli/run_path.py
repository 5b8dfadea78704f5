"""The result of a ToolFS path, laid out for a person."""

from collections.abc import Iterator
from typing import Any

from skillyard.cli import output
from skillyard.skills import jsonvalue
from skillyard.toolfs import Answer

_MAX_INDENTS = 20


def present(path: str, answer: Answer, as_json: bool) -> int:
    """Print an answer, and give the exit code."""
    if as_json:
        output.print_json(answer)
    elif answer.error:
        output.note("\n".join(["✗ Skill failed", "", *_heading(path, answer), "", answer["error"]]))
    elif "result" not in answer:
        output.print_text("\n".join(_outline(answer, 0)))
    else:
        heading = ["✓ Skill executed successfully", "", *_heading(path, answer), "", "Results:"]
        output.print_text("\n".join([*heading, *_outline(answer["result"], 0)]))
        output.warn_of_sandbox(answer["metadata"].get("skill_name", path), answer["metadata"])
    return answer.error.exit_code if answer.error else 0


def _heading(path: str, answer: Answer) -> Iterator[str]:
    if about := answer["metadata"]:
        yield f"Skill: {about['skill_name']} v{about['skill_version']}"
    yield f"Path: {path.partition('?')[0]}"


def _outline(value: Any, depth: int, bullet: str = "- ") -> Iterator[str]:
    indent = "  " * depth
    if _is_flat(value) or depth > _MAX_INDENTS:
        yield _flat(value, indent)
        return
    for label, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
        start = f"{indent}{bullet}{label}:" if isinstance(value, dict) else f"{indent}{label}."
        if _is_flat(item):
            yield f"{start} {_flat(item, indent + '  ').removeprefix(indent + '  ')}"
        elif isinstance(value, list) and isinstance(item, dict):
            first, *rest = _outline(item, depth + 1, bullet="")
            yield f"{start} {first.lstrip()}"
            yield from (f" {line}" for line in rest)
        else:
            yield start
            yield from _outline(item, depth + 1)


def _is_flat(value: Any) -> bool:
    if isinstance(value, list):
        return not any(isinstance(item, dict | list | str) for item in value)
    return not (isinstance(value, dict) and value)


def _flat(value: Any, indent: str) -> str:
    return indent + jsonvalue.as_text(value).replace("\n", f"\n{indent}")
