"""Validate packs strictly, and explain each finding. The exit code is 1 if any finding is an error."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from skillyard.cli import output
from skillyard.cli.options import add_json_option
from skillyard.cli.startup import config_from, open_runtime
from skillyard.loaders.check import check_path
from skillyard.skills.errors import SkillValidationError


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s PATH ... [OPTION ...]"
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a pack, or a folder of packs")
    add_json_option(parser)


async def execute(args: Namespace) -> int:
    paths = [path.expanduser() for path in args.paths]
    for path in paths:
        if not path.exists():
            raise SkillValidationError(f"There is no {path}. Name a pack's folder, or a folder of packs.")
    # No pack is loaded beforehand, or it would clash with itself.
    async with open_runtime(replace(config_from(args), skill_paths=(), pack_settings={})) as runtime:
        findings = [finding for path in paths for finding in await check_path(path, runtime)]
    rows = [(finding.severity, str(finding.file), finding.message) for finding in findings]
    errors = sum(finding.severity == "error" for finding in findings)
    if args.json:
        output.print_json([dict(zip(("severity", "file", "message"), row, strict=True)) for row in rows])
    else:
        lines = [output.one_line(f"{file}: {severity}: {message}") for severity, file, message in rows]
        summary = f"{_count(errors, 'error')}, {_count(len(rows) - errors, 'warning')}."
        output.print_text("\n".join([*lines, summary]))
    return int(errors > 0)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
