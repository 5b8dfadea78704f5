"""Show what a pack needs, with the evidence, and whether each need is met. None of its code is run.

PACK is a pack's name, or the path of its folder, such as ./invoices.
"""

from argparse import ArgumentParser, Namespace

from skillyard.cli import output
from skillyard.cli.options import add_json_option
from skillyard.cli.setting_up import named_packs
from skillyard.cli.startup import config_from
from skillyard.loaders.needs.status import in_words, unmet


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s PACK [OPTION ...]"
    parser.add_argument("pack", metavar="PACK", help="a pack's name or folder")
    add_json_option(parser)


def execute(args: Namespace) -> None:
    pack = named_packs([args.pack], config_from(args))[0]
    if args.json:
        return output.print_json(pack.needs)
    if not pack.needs:
        output.note(f"{pack.name} needs nothing that its files show.")
    output.print_table(("kind", "name", "status", "evidence"), pack.rows())
    for sentence in in_words(unmet(pack.needs)):
        output.note(sentence)
    return None
