"""The steps of `setup`, which `add` and `update` offer too: show, install, ask, and say what is left."""

from argparse import ArgumentParser
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from skillyard.cli import output, questions
from skillyard.loaders.dependencies import packages_folder
from skillyard.loaders.header import read_header
from skillyard.loaders.installing.project import Project, locked_entry, pin_packages
from skillyard.loaders.needs.reader import read_needs
from skillyard.loaders.needs.status import in_words, statuses_of, unmet
from skillyard.loaders.scan import PackFolder, find_packs, pack_at
from skillyard.skills.config import SkillsConfig
from skillyard.skills.errors import SkillError


class PackToSetUp:
    """A pack with its needs, as they were when last looked at."""

    def __init__(self, name: str, scanned: PackFolder, config: SkillsConfig) -> None:
        self.name, self.folder, self.config = name, Path(scanned.path), config
        self._found = read_needs(scanned)
        self.more_npm: list[str] = []
        """Packages that the user has named."""
        self.look_again()

    def look_again(self) -> None:
        self.needs = statuses_of(self._found, str(self.folder), self.name, self.config)

    def rows(self) -> list[tuple[str, str, str, str]]:
        return [
            (one.kind, one.name, "met" if one.met else "optional" if one.optional else "unmet", one.evidence)
            for one in self.needs
        ]

    def requirements(self, kind: str) -> list[str]:
        """Also those that Skillyard's own environment happens to meet, which another machine's may not."""
        return [need.requirement for need in self.needs if need.kind == kind and need.requirement]

    def has_packages(self) -> bool:
        return bool(self.more_npm or self.requirements("python") or self.requirements("npm"))

    def lacks_packages(self) -> bool:
        return bool(self.more_npm) or any(need.requirement and not need.met for need in self.needs)

    def install(self, build: Sequence[str]) -> bool:
        """Says whether it has every package that it cannot do without."""
        from skillyard.loaders.dependencies.pack import PackDependencies

        state = packages_folder(self.config)
        packages = PackDependencies(self.folder, state, output.note)
        if (locked := locked_entry(self.folder)) and locked.packages and not packages.libraries():
            # In a fresh clone, start from the versions that the others have.
            with suppress(SkillError):
                packages.restore(locked.packages, build)
        left_out = packages.set_up(
            self.requirements("python"), self.requirements("npm"), self.more_npm, build
        )
        pin_packages(self.folder, packages.pins(), state)
        self.look_again()
        met = {need.requirement for need in self.needs if need.met}
        for requirement in left_out.keys() - met:
            output.note(f"{self.name}: {requirement} could not be installed.\n{left_out[requirement]}")
        return left_out.keys().isdisjoint([*self.more_npm, *(need.requirement for need in unmet(self.needs))])


def add_build_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--build",
        action="append",
        default=[],
        metavar="NAME",
        help="build this package from source, which runs its code unconfined; repeatable",
    )


def named_packs(words: list[str], config: SkillsConfig) -> list[PackToSetUp]:
    from skillyard.cli.locating import is_path, locate

    packages_folder(config)
    return [
        PackToSetUp(read_header(pack).name if is_path(word) else word, pack, config)
        for word, folder in locate(config, words)
        if (pack := pack_at(str(folder)))
    ]


def offer_setup(project: Project, names: list[str], config: SkillsConfig, yes: bool) -> int:
    """For skills that have just been installed, and those inside them. To decline is no failure."""
    installed = {str(project.folder_of(name)): name for name in names}
    packs = [
        PackToSetUp(installed.get(pack.path) or read_header(pack).name, pack, config)
        for pack in find_packs(installed)
    ]
    return set_up([pack for pack in packs if pack.needs], yes, ()) or 0


def set_up(packs: list[PackToSetUp], yes: bool, build: Sequence[str]) -> int | None:
    """Gives the exit code, or None if packages are missing and the person did not agree to install them."""
    for pack in packs:
        output.note(f"{pack.name} needs{':' if pack.needs else ' nothing that its files show.'}")
        width = max((len(need.name) for need in pack.needs), default=0)
        for kind, name, status, evidence in pack.rows():
            output.note(f"  {kind:<8}  {name:<{width}}  {status:<8}  {evidence.partition('; ')[0]}")
    is_lacking = any(pack.lacks_packages() for pack in packs)
    is_agreed = yes or (is_lacking and questions.agrees("Install the Python and npm packages?"))
    code = 0
    for pack in packs:
        try:
            if is_agreed and pack.has_packages() and not pack.install(build):
                code = 1
        except SkillError as error:
            output.note(f"{error.code}: {pack.name}: {error.message}")
            code = error.exit_code
        if not yes and questions.can_ask():
            from skillyard.cli.granting import ask_for_grants

            ask_for_grants(pack.name, pack.folder, pack.needs)
            pack.look_again()
    for pack in packs:
        sentences = in_words(unmet(pack.needs))
        output.note("\n".join(f"{pack.name}: {one}" for one in sentences) or f"{pack.name} is ready.")
    return None if is_lacking and not is_agreed else code
