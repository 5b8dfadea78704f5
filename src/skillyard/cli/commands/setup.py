"""Install the Python and npm packages that packs need, and ask about each host and key.

Only wheels are installed, and npm packages without their install scripts. Hosts and keys are granted only by
your answer at a terminal, one at a time: never by --yes.

PACK is a pack's name, or the path of its folder, such as ./invoices.
"""

from argparse import ArgumentParser, Namespace

from skillyard.cli import output
from skillyard.cli.options import add_json_option
from skillyard.cli.setting_up import add_build_option, named_packs, set_up
from skillyard.cli.startup import config_from
from skillyard.loaders.installing.saved_grants import save_grants
from skillyard.skills.errors import SkillConfirmationError


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s PACK ... [OPTION ...]"
    add = parser.add_argument
    add("packs", nargs="+", metavar="PACK", help="a pack's name or folder")
    add("--yes", "-y", action="store_true", help="install the packages without asking, and grant nothing")
    add(
        "--npm", action="append", default=[], metavar="NAME", help="also install this npm package; repeatable"
    )
    add_build_option(parser)
    add("--revoke", action="store_true", help="only take back the hosts and keys that setup has granted")
    add_json_option(parser)


def execute(args: Namespace) -> int:
    packs = named_packs(args.packs, config_from(args))
    if args.revoke:
        for pack in packs:
            save_grants(pack.folder, None)
            output.note(f"{pack.name} has no saved grants now.")
        return 0
    for pack in packs:
        pack.more_npm = args.npm
    code = set_up(packs, args.yes, args.build)
    if code is None:
        raise SkillConfirmationError("No package was installed. To install them, pass --yes.")
    if args.json:
        output.print_json({pack.name: pack.needs for pack in packs})
    return code
