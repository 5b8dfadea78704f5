"""List what recent calls have changed in the workspace, or show one change as a diff.

skillyard changes
skillyard changes 3f9a1c
"""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter

from skillyard.cli import output
from skillyard.cli.options import add_json_option
from skillyard.cli.startup import as_invalid, config_from
from skillyard.sandbox.changes.history import Change, ChangeHistory
from skillyard.sandbox.workspace import Workspace
from skillyard.sandbox.workspaces import Workspaces

_HEADINGS = ("Id", "Time", "Skill", "Status", "Changes")
_NAMED_PATHS = 3
_BOLD, _RED, _GREEN, _CYAN = 1, 31, 32, 36
_COLOURS = {"-": _RED, "+": _GREEN, "@": _CYAN}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="the change to show; its first digits are enough")
    parser.add_argument("--last", type=int, default=20, metavar="N", help="how many to list (default: 20)")
    add_user_option(parser)
    add_json_option(parser)


def add_user_option(parser: ArgumentParser) -> None:
    parser.add_argument("--user", metavar="ID", help="for the calls that were made as this user")


def history_for(args: Namespace) -> ChangeHistory:
    config = config_from(args)
    with as_invalid():
        history = Workspaces(config, Workspace(config)).of(args.user).history
    assert history
    return history


def execute(args: Namespace) -> None:
    history = history_for(args)
    if args.id is not None:
        change, diff = history.get(args.id, args.user), history.diff(args.id, args.user)
        if args.json:
            output.print_json(change.to_dict() | {"diff": diff})
        else:
            output.note(" ".join(_row(change)[:-1]))
            _print_diff(diff)
        return
    changes = history.list(args.user, args.last)
    if args.json:
        output.print_json([change.to_dict() for change in changes])
    elif changes:
        output.print_table(_HEADINGS, list(map(_row, changes)))
    else:
        output.note("No call of yours has changed this workspace.")


def _row(change: Change) -> list[str]:
    counts = Counter(kind for _, kind in change.changes)
    paths = [path for path, _ in change.changes[:_NAMED_PATHS]] + ["..."] * (counts.total() > _NAMED_PATHS)
    summary = ", ".join(f"{count:,} {kind}" for kind, count in sorted(counts.items()))
    detail = f"of {change.undoes}" if change.undoes else change.title[:60]
    time = change.time.astimezone().strftime("%Y-%m-%d %H:%M:%S")
    skill, status = f"{change.skill} {detail}".strip(), change.status.replace("_", " ")
    return [change.id, time, skill, status, f"{summary}: {', '.join(paths)}"]


def _print_diff(diff: str) -> None:
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        output.print_text(diff)
        return
    lines = diff.split("\n")[:-1]
    for number, line in enumerate(lines):
        pair = lines[number : number + 2] if line.startswith("-") else lines[max(number - 1, 0) : number + 1]
        is_heading = [each[:4] for each in pair] == ["--- ", "+++ "] or not line.startswith(tuple(" +-@\\"))
        colour = _BOLD if is_heading else _COLOURS.get(line[:1])
        text = output.harmless(line.removesuffix("\r"))
        sys.stdout.write(f"\x1b[{colour}m{text}\x1b[0m\n" if colour else f"{text}\n")
    sys.stdout.flush()
