"""Find skills by plain words, best first.

skillyard search read the text of a pdf
"""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from skillyard.cli.definitions import print_definitions
from skillyard.cli.options import add_json_option
from skillyard.cli.startup import config_from, open_runtime
from skillyard.skills.errors import SkillValidationError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    parser.usage = "%(prog)s TEXT ... [OPTION ...]"
    add("words", nargs="+", metavar="TEXT", help="what you want done")
    add("-n", "--top", type=int, default=10, metavar="N", help="show at most N skills (default: 10)")
    add("--tag", help="only skills with this tag")
    add("--capability", help="only skills with this capability")
    add("--category", help="only skills in this category")
    add("--network", action=BooleanOptionalAction, help="only skills that need the network, or that do not")
    add("--max-timeout", type=float, metavar="SECONDS", help="only skills whose timeout is no longer")
    caller = parser.add_mutually_exclusive_group().add_argument
    caller("--user", metavar="ID", help="only skills that this user may call")
    caller("--anonymous", action="store_true", help="only skills that a caller with no user may call")
    add_json_option(parser)


async def execute(args: Namespace) -> None:
    if args.top < 1:
        raise SkillValidationError("--top takes a number above zero.")
    async with open_runtime(config_from(args)) as runtime:
        held = runtime.executor.permissions.held_by(args.user)
        found = runtime.registry.search(
            " ".join(args.words),
            args.top,
            tag=args.tag,
            capability=args.capability,
            category=args.category,
            requires_network=args.network,
            max_timeout=args.max_timeout,
            permissions=held if args.user or args.anonymous else None,
        )
    print_definitions(found, args.json, "No skill fits. Try other words, or see `skillyard list`.")
