"""Take back what a call changed in the workspace: by default, the latest change that still stands.

skillyard undo
skillyard undo 3f9a1c

A file that has changed since is left, and named. An undo is a change too, so its own id undoes it.
"""

from argparse import ArgumentParser, Namespace

from skillyard.cli import output
from skillyard.cli.commands.changes import add_user_option, history_for
from skillyard.cli.options import add_json_option

_SHOWN_PATHS = 50
_VERBS = {"added": "brought back", "changed": "restored", "removed": "removed"}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("id", nargs="?", metavar="ID", help="the change, as `skillyard changes` lists it")
    add("--force", action="store_true", help="also restore files that have changed since")
    add("--discard", action="store_true", help="keep no record of the undo, so that it needs no disk space")
    add_user_option(parser)
    add_json_option(parser)


def execute(args: Namespace) -> int:
    undone = history_for(args).undo(args.id, args.user, force=args.force, discard=args.discard)
    status = int(bool(undone.left and not undone.changes))
    if args.json:
        output.print_json(undone.to_dict())
        return status
    lines = [f"{_VERBS[kind]} {path}" for path, kind in undone.changes[:_SHOWN_PATHS]]
    if len(undone.changes) > _SHOWN_PATHS:
        lines.append(f"and {len(undone.changes) - _SHOWN_PATHS:,} more")
    lines += [f"left {path}: {why}" for path, why in undone.left.items()]
    output.print_text("\n".join(map(output.one_line, lines)))
    if undone.left and not args.force:
        output.note(f"`skillyard undo {undone.undone} --force` also restores files that have changed since.")
    if undone.change_id:
        output.note(f"Undid {undone.undone}. `skillyard undo {undone.change_id}` brings it back.")
    elif not (undone.changes or undone.left):
        output.note(f"Everything is already as it was before {undone.undone}.")
    return status
