"""Remove skills that `add` installed, with their packages and grants."""

from argparse import ArgumentParser, Namespace

from skillyard.cli.projects import add_project_options, forget, installer_for, report
from skillyard.cli.startup import config_from


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s NAME ... [OPTION ...]"
    parser.add_argument("names", nargs="+", metavar="NAME", help="a skill in skillyard.lock")
    parser.add_argument("--force", action="store_true", help="also if you have edited it; the edits are lost")
    add_project_options(parser)


def execute(args: Namespace) -> int:
    config = config_from(args)
    with installer_for(args, config) as installer:
        outcome = installer.remove(args.names, args.force)
    forget(outcome.vacated, config)
    return report(outcome, installer.project, args.json)
