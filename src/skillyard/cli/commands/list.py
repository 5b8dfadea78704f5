"""List the skills. In a pipe, each line is a name, a tab and a description."""

from argparse import ArgumentParser, Namespace

from skillyard.cli.definitions import print_definitions
from skillyard.cli.options import add_json_option
from skillyard.cli.startup import config_from, open_runtime


def add_arguments(parser: ArgumentParser) -> None:
    add_json_option(parser)


async def execute(args: Namespace) -> None:
    async with open_runtime(config_from(args)) as runtime:
        definitions = sorted(runtime.registry.list_skills(), key=lambda found: found.name.casefold())
    print_definitions(definitions, args.json, "There are no skills. Write one with `skillyard new NAME`.")
