"""Run a skill, and print its output. Its log and any error go to stderr.

skillyard run math_calculate expression=2**64
skillyard run pdf_text_extractor file_path=report.pdf page_range=1,2
skillyard run PACK.SCRIPT -- --its-own-option input.csv
skillyard run '/toolfs/rag/search?text=AI&top_k=3'
"""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from skillyard.cli import output, questions
from skillyard.cli.activity import Activity
from skillyard.cli.options import add_caller_option, add_json_option
from skillyard.cli.startup import config_from, open_runtime
from skillyard.skills import jsonvalue
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.errors import SkillLimitError, SkillValidationError
from skillyard.skills.result import SkillResult, envelope

MAX_PARAMS_MB = 256
_EXAMPLE = """Write it as --params '{"key": "value"}', or read a file with --params - < FILE."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s NAME [KEY=VALUE ...] [OPTION ...] [-- SCRIPT ARGUMENTS]"
    parser.add_argument(
        "name", metavar="NAME", help="the skill, as `skillyard list` names it, or a /toolfs path"
    )
    parser.add_argument(
        "pairs", nargs="*", default=[], metavar="KEY=VALUE", help="a parameter; repeat a key to make a list"
    )
    parser.add_argument("--params", metavar="JSON", help="parameters as a JSON object; - reads it from stdin")
    parser.add_argument("--yes", action="store_true", help="confirm skills that ask before they run")
    add_caller_option(parser)
    add_json_option(parser)
    parser.set_defaults(script_arguments=[])


async def execute(args: Namespace) -> int:
    params, is_path = _parameters(args), args.name.startswith("/")
    with Activity(args.name) as activity:
        ask = activity.confirm if questions.can_ask() else None
        options: dict[str, Any] = {
            "confirm": (lambda _: True) if args.yes else ask,
            "on_progress": activity.progress,
            "on_log": activity.log,
            "paths_anywhere": True,
        }
        async with open_runtime(config_from(args)) as runtime:
            if is_path:
                from skillyard.toolfs import ToolFS

                answer = await ToolFS(runtime).read(args.name, args.user, data=params, **options)
            else:
                outcome = await runtime.executor.execute(args.name, params, args.user, **options)
    if is_path:
        from skillyard.cli.run_path import present

        return present(args.name, answer, args.json)
    if outcome.is_err() and not args.json:
        _note_changes(outcome.unwrap_err().metadata)
    result = outcome.unwrap()
    if args.json:
        output.print_json(envelope(outcome))
    else:
        _print_plainly(result)
    return 0


def _note_changes(metadata: dict[str, Any]) -> None:
    """After a failure, a person needs to know in what state their files are."""
    if not (change_id := metadata.get("change_id")):
        return
    if metadata.get("rolled_back") and not metadata.get("not_rolled_back"):
        output.note("Its changes to the workspace were rolled back.")
    else:
        output.note(
            f"It left changes in the workspace. See `skillyard changes {change_id}`, or `skillyard undo`."
        )


def _print_plainly(result: SkillResult) -> None:
    if isinstance(result.output, str):
        output.print_text(result.output)
    elif result.output is not None:
        output.print_json(result.output)
    output.warn_of_sandbox(result.skill_name, result.metadata)
    if sys.stderr.isatty():
        for key, value in result.metadata.items():
            output.note(f"[{output.preview(key, value)}]")


def _parameters(args: Namespace) -> dict[str, Any]:
    values: dict[str, list[str]] = {}
    for pair in args.pairs:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise SkillValidationError(
                f"{pair[:200]!r} is not KEY=VALUE. Put quotes around a value that has spaces, and a script's "
                f"own arguments after `--`. `skillyard show {args.name}` lists the keys."
            )
        values.setdefault(key, []).append(value)
    params = {} if args.params is None else _json_object(args.params)
    params |= {key: listed if len(listed) > 1 else listed[0] for key, listed in values.items()}
    if args.script_arguments:
        if "args" in params:
            raise SkillValidationError("`args` is given by name and after `--`. Keep one of the two.")
        params["args"] = args.script_arguments
    return params


def _json_object(text: str) -> dict[str, Any]:
    limit = MAX_PARAMS_MB * MEGABYTE
    written = sys.stdin.buffer.read(limit + 1) if text == "-" else os.fsencode(text)
    if len(written) > limit:
        raise SkillLimitError(f"--params takes at most {MAX_PARAMS_MB} MB. Pass the data as a file's path.")
    try:
        params = jsonvalue.decode(written.decode(json.detect_encoding(written)))
    except (ValueError, RecursionError) as error:
        raise SkillValidationError(f"--params is not valid JSON: {error}. {_EXAMPLE}") from error
    if not isinstance(params, dict):
        raise SkillValidationError(f"--params takes a JSON object. {_EXAMPLE}")
    return params
