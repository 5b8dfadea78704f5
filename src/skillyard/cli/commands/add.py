"""Install skills into .agents/skills, and pin them in skillyard.lock. None of the source's code is run.

skillyard add owner/repo[@REF] [NAME ...]   from GitHub
skillyard add URL[@REF] [NAME ...]          from any git repository
skillyard add FOLDER [NAME ...]             from a folder

With no NAME, it lists what the source holds and asks. Then it offers to set the skills up.
"""

from argparse import ArgumentParser, Namespace

from skillyard.cli import output, questions
from skillyard.cli.projects import add_project_options, installer_for, report
from skillyard.cli.setting_up import offer_setup
from skillyard.cli.startup import config_from
from skillyard.loaders.installing.addresses import parse_address
from skillyard.loaders.installing.offers import Offer, OpenSource, open_source
from skillyard.skills.errors import SkillConfirmationError, SkillNotFoundError


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s SOURCE [NAME ...] [OPTION ...]"
    add = parser.add_argument
    add("source", metavar="SOURCE", help="owner/repo, a git URL or a folder")
    add("names", nargs="*", default=[], metavar="NAME", help="a skill's name, or its path in the source")
    add("--list", action="store_true", help="only show what the source holds")
    add("--yes", "-y", action="store_true", help="add all if none is named, and install their packages")
    add("--no-setup", action="store_true", help="install no packages, and ask for no grants")
    add_project_options(parser)


def execute(args: Namespace) -> int:
    config, address = config_from(args), parse_address(args.source)
    with installer_for(args, config) as installer, open_source(address, output.note) as source:
        if not source.offers:
            place = "/".join(filter(None, (address.location, address.within)))
            raise SkillNotFoundError(f"{place} holds no skill: it has no SKILL.md or pack.yaml.")
        if args.list:
            _list(source.offers, args.json)
            return 0
        chosen = source.choose(args.names or _ask_which(source, args))
        if not chosen:
            raise SkillNotFoundError(f"No skill in {address.location} can load, so none was added.")
        outcome = installer.add(source, chosen)
    report(outcome, installer.project, args.json)
    if args.no_setup:
        return 0
    return offer_setup(installer.project, [offer.name for offer in chosen], config, args.yes)


def _list(offers: list[Offer], as_json: bool) -> None:
    if as_json:
        return output.print_json([offer._asdict() for offer in offers])
    rows = [(offer.name, offer.path or ".", (offer.problem or offer.description)[:200]) for offer in offers]
    return output.print_table(("skill", "path", "description"), rows)


def _ask_which(source: OpenSource, args: Namespace) -> list[str]:
    """No names stand for all."""
    if args.yes or len(source.offers) == 1:
        return []
    if not args.json:
        _list(source.offers, as_json=False)
    answer = questions.ask("Add which? Type their names, or `all`:") if questions.can_ask() else ""
    if not answer:
        raise SkillConfirmationError(
            "Nothing was added. Name the skills after the source, or pass --yes for all."
        )
    return [] if answer.lower() == "all" else answer.replace(",", " ").split()
