"""Bring skills up to date with the branch or tag that they came from. It shows what changes, and asks.

A skill that you have edited is left alone, and the exit code is then 1.
"""

import difflib
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from skillyard.cli import output, questions
from skillyard.cli.projects import add_project_options, forget, installer_for, report
from skillyard.cli.setting_up import offer_setup
from skillyard.cli.startup import config_from
from skillyard.loaders.installing.contents import digests_in
from skillyard.loaders.installing.installer import Update
from skillyard.loaders.needs.reader import Need, read_needs
from skillyard.loaders.scan import pack_at
from skillyard.skills.errors import SkillConfirmationError

MAX_DIFF_BYTES = 200_000


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [NAME ...] [OPTION ...]"
    add = parser.add_argument
    add("names", nargs="*", default=[], metavar="NAME", help="a skill in skillyard.lock (default: all)")
    add("--diff", action="store_true", help="also show the changed lines")
    add("--yes", "-y", action="store_true", help="update, and install new packages, without asking")
    add_project_options(parser)


def execute(args: Namespace) -> int:
    def approve(updates: list[Update]) -> None:
        text = "\n".join(line for update in updates for line in _describe(update, args.diff))
        (output.note if args.json else output.print_text)(text)
        if not (args.yes or questions.agrees("Update?")):
            raise SkillConfirmationError("Nothing was updated. To take these changes, pass --yes.")

    config = config_from(args)
    with installer_for(args, config) as installer:
        if not installer.project.lock_file.exists():
            output.note(f"There is no {installer.project.lock_file}, so there is nothing to update.")
        outcome = installer.update(args.names, approve)
    forget(outcome.vacated, config)
    code = report(outcome, installer.project, args.json)
    return offer_setup(installer.project, outcome.installed, config, args.yes) or code


def _describe(update: Update, with_lines: bool) -> Iterator[str]:
    versions = (locked.commit or locked.hash.partition(":")[2] for locked in (update.before, update.after))
    yield f"{update.name}: {' to '.join(version[:10] for version in versions)}"
    old, new = (
        dict(digests_in(str(top))) if top.is_dir() else {} for top in (update.old.top, update.new.top)
    )
    for path in sorted({*old, *new}):
        if old.get(path) != new.get(path):
            yield f"  {'added' if path not in old else 'changed' if path in new else 'removed'} {path}"
            if with_lines:
                changes = difflib.unified_diff(_lines(update.old.top / path), _lines(update.new.top / path))
                yield from (f"    {line.rstrip()}" for line in list(changes)[2:])
    before, after = _needs(update.old.pack), _needs(update.new.pack)
    for key, need in after.items():
        if key not in before:
            yield f"  now needs the {key}  ({need.evidence[0]})"
    yield from (f"  no longer needs the {key}" for key in before if key not in after)


def _needs(folder: Path) -> dict[str, Need]:
    found = read_needs(pack) if (pack := pack_at(str(folder))) else []
    nouns = {"python": "Python package", "npm": "npm package"}
    return {f"{nouns.get(need.kind, need.kind)} {need.requirement or need.name}": need for need in found}


def _lines(file: Path) -> list[str]:
    content = file.read_bytes() if file.is_file() else b""
    if len(content) > MAX_DIFF_BYTES or b"\0" in content:
        return [f"({len(content):,} bytes, not shown)"]
    return content.decode(errors="replace").splitlines()
