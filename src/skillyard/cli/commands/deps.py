"""Install the Python packages that a pack needs. Nothing is ever installed during a call.

skillyard deps [list [PACK]]          what is declared, added and installed
skillyard deps install PACK ...       install what the pack declares
skillyard deps add PACK NAME ...      install packages that it needs and does not declare
skillyard deps remove PACK NAME ...   undo an add
skillyard deps model [KIND ...]       download models: search (the default), or those that built-in packs use

PACK is a pack's name, or the path of its folder, such as ./invoices.
"""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from skillyard.cli import output
from skillyard.cli.locating import locate
from skillyard.cli.options import add_json_option
from skillyard.cli.setting_up import add_build_option
from skillyard.cli.startup import config_from
from skillyard.loaders.dependencies import packages_folder
from skillyard.loaders.dependencies.declared import sets_index
from skillyard.loaders.dependencies.environments import installed_in
from skillyard.loaders.dependencies.pack import PackDependencies
from skillyard.loaders.installing.project import pin_packages
from skillyard.skills.config import SkillsConfig
from skillyard.skills.errors import SkillValidationError

# For each action: the words that follow it, the fewest it takes, and its options.
_FORMS = {
    "list": ("[PACK ...]", 0, ()),
    "install": ("PACK ...", 1, ("build", "upgrade")),
    "add": ("PACK NAME ...", 2, ("build", "upgrade")),
    "remove": ("PACK NAME ...", 2, ("build",)),
    "model": ("[KIND ...]", 0, ()),
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [ACTION] [PACK [NAME ...]] [OPTION ...]"
    add = parser.add_argument
    add("action", nargs="?", default="list", choices=_FORMS, metavar="ACTION", help=", ".join(_FORMS))
    add("words", nargs="*", default=[], metavar="PACK, NAME", help="NAME may have versions: 'pillow>=10'")
    add("--upgrade", action="store_true", help="look for newer versions than those installed")
    add_build_option(parser)
    add_json_option(parser)


def execute(args: Namespace) -> None:
    _check_form(args)
    config = config_from(args)
    if args.action == "model":
        from skillyard.cli.models import download_models

        return download_models(config, args.words, args.json)
    if args.action == "list":
        return _list(config, args.words, args.json)
    for file in filter(sets_index, (Path("uv.toml"), Path("pyproject.toml"))):
        if os.path.abspath(file) != os.environ.get("UV_CONFIG_FILE"):
            output.note(f"The index settings in ./{file} are not used. Set your own with UV_DEFAULT_INDEX.")
    reports, state = [], packages_folder(config)
    for name, folder in locate(config, args.words if args.action == "install" else args.words[:1]):
        pack = PackDependencies(folder, state, output.note)
        if args.action == "install":
            pack.install(args.build, args.upgrade)
        elif args.action == "add":
            pack.add(args.words[1:], args.build, args.upgrade)
        else:
            pack.remove(args.words[1:], args.build)
        pin_packages(folder, pack.pins(), state)
        reports.append(_report(name, pack))
        if not args.json:
            output.print_text(_summary(reports[-1]))
    return output.print_json(reports) if args.json else None


def _check_form(args: Namespace) -> None:
    words, fewest, options = _FORMS[args.action]
    if len(args.words) < fewest:
        raise SkillValidationError(f"Write it as: skillyard deps {args.action} {words}")
    for option in ("build", "upgrade"):
        if getattr(args, option) and option not in options:
            raise SkillValidationError(f"`skillyard deps {args.action}` does not take --{option}.")


def _list(config: SkillsConfig, words: list[str], as_json: bool) -> None:
    packs, state = locate(config, words), packages_folder(config)
    reports = [_report(name, PackDependencies(folder, state)) for name, folder in packs]
    reports = [report for report in reports if words or report["status"] != "none"]
    if as_json:
        return output.print_json(reports)
    rows = [(report["pack"], *row) for report in reports for row in _rows(report)]
    if not rows:
        output.note("No package is declared or added. Add one with: skillyard deps add PACK NAME")
    output.print_table(("pack", "requirement", "installed", "from"), rows)
    for report in reports:
        for problem in report["problems"]:
            output.note(f"{report['pack']}: {problem}")
        if report["status"] in ("missing", "outdated"):
            output.note(f"To bring {report['pack']} up to date: skillyard deps install {report['pack']}")
    return None


def _rows(report: dict[str, Any]) -> list[tuple[str, str, str]]:
    installed, needs = report["installed"], [*report["declared"], *report["added"]]
    rows = [(need["requirement"], installed.get(need["name"], "no"), need["source"]) for need in needs]
    direct = {need["name"] for need in needs}
    return rows + [(name, version, "indirect") for name, version in installed.items() if name not in direct]


def _report(name: str, pack: PackDependencies) -> dict[str, Any]:
    declared, added = (
        [
            {"name": one.name, "requirement": one.requirement, "source": one.source}
            for one in needs
            if one.applies
        ]
        for needs in (pack.declared.needs, pack.added())
    )
    libraries = pack.libraries()
    if pack.declared.problems:
        status = "refused"
    elif pack.is_current():
        status = "installed" if libraries else "none"
    else:
        status = "outdated" if libraries else "missing"
    return {
        "pack": name,
        "folder": str(pack.folder),
        "status": status,
        "declared": declared,
        "added": added,
        "installed": installed_in(libraries),
        "problems": pack.declared.problems,
    }


def _summary(report: dict[str, Any]) -> str:
    name = report["pack"]
    if installed := ", ".join(f"{package} {version}" for package, version in report["installed"].items()):
        return f"{name} has {installed}."
    return (
        f"{name} declares no packages. `skillyard setup {name}` installs those that its files show. "
        f"For any other: skillyard deps add {name} NAME"
    )
