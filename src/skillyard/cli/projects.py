"""What `add`, `sync`, `update` and `remove` share."""

import os
import signal
import threading
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skillyard.cli import output
from skillyard.cli.options import add_json_option
from skillyard.loaders.installing.installer import Installer, Summary
from skillyard.loaders.installing.project import Project
from skillyard.skills.config import SkillsConfig
from skillyard.skills.errors import SkillValidationError

MAX_NAMED = 20


def add_project_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--global",
        dest="is_global",
        action="store_true",
        help="your own skills, in ~/.agents, for every project",
    )
    add_json_option(parser)


@contextmanager
def installer_for(args: Namespace, config: SkillsConfig) -> Iterator[Installer]:
    """For the workspace, or with --global the home folder."""
    root = Path("~" if args.is_global else config.workspace or os.curdir).expanduser().resolve()
    if not root.is_dir():
        raise SkillValidationError(f"The workspace {root} is not a folder. Make it, or name another.")
    with _unwinding_on_sigterm():
        yield Installer(Project(root), config, output.note)


def forget(folders: list[Path], config: SkillsConfig) -> None:
    """The next pack in the same folder must not inherit the packages and grants of a removed one."""
    from skillyard.loaders.dependencies import packages_folder
    from skillyard.loaders.dependencies.pack import PackDependencies
    from skillyard.loaders.installing.saved_grants import save_grants

    for folder in folders:
        save_grants(folder, None)
        PackDependencies(folder, packages_folder(config), output.note).forget()


def report(outcome: Summary, project: Project, as_json: bool) -> int:
    """Gives the exit code."""
    sentences = {
        "installed": f"Installed {{}} in {project.skills}.",
        "removed": "Removed {}.",
        "unchanged": "Up to date: {}.",
        "edited": "Left alone, since you have edited it: {}. To drop your edits, delete its folder and "
        "run this again.",
    }
    names = {key: getattr(outcome, key) for key in sentences}
    if as_json:
        output.print_json(names)
    else:
        for key in filter(names.__getitem__, sentences):
            listed = ", ".join(names[key]) if len(names[key]) <= MAX_NAMED else f"{len(names[key]):,} skills"
            output.print_text(sentences[key].replace("{}", listed, 1))
    return int(bool(outcome.edited))


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Like Ctrl-C, it then takes back whatever was half done."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def leave(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    earlier = signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)
