"""One pack's dependencies: what it declares, what the operator added, and what is installed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from msgspec import field
from msgspec.structs import replace

from skillyard.loaders.dependencies import libraries_for, npm, pack_key
from skillyard.loaders.dependencies.declared import Declarations
from skillyard.loaders.dependencies.environments import Environments, Wanted, has_versions, installed_in
from skillyard.loaders.dependencies.pins import Pins
from skillyard.loaders.dependencies.requirements import Dependency, parse_need
from skillyard.loaders.stored import FORMAT, Stored, read_stored, write_stored
from skillyard.skills.errors import (
    SkillNotFoundError,
    SkillUnavailableError,
    SkillValidationError,
    did_you_mean,
)

_TYPED = "The command line"
_ANY_VERSIONS = Pins()


class _Record(Stored, omit_defaults=True):
    """What is wanted for a pack beyond its own declarations. `Pins` explains the lists."""

    folder: str
    """For a person who reads the file."""
    added: list[str]
    found: list[str] = field(default_factory=list)
    added_npm: list[str] = field(default_factory=list)
    npm: list[str] = field(default_factory=list)


class PackDependencies:
    """Installs one pack's packages, for `deps`, `setup` and `sync`.

    Each change is made whole or not at all. `tell` hears of the steps that take a while.
    """

    def __init__(self, folder: Path, lasting_folder: Path, tell: Callable[[str], object] = str) -> None:
        self.folder = folder
        self._lasting = lasting_folder
        self._tell = tell
        self._file = lasting_folder / "libraries" / "added" / f"{pack_key(folder)}.json"
        self._empty = _Record(FORMAT, folder.as_uri(), [])

    @cached_property
    def declared(self) -> Declarations:
        return Declarations(self.folder)

    def libraries(self) -> str:
        return libraries_for(self.folder, self._lasting)

    def added(self) -> list[Dependency]:
        return _beyond_declared(self._record())

    def pins(self) -> Pins:
        record, libraries = self._record(), self.libraries()
        return Pins(
            record.added,
            record.found,
            record.added_npm,
            record.npm,
            installed_in(libraries),
            npm.tree_in(libraries),
        )

    def is_current(self) -> bool:
        """Whether what is installed was installed for the requirements as they are now."""
        return not self.declared.problems and self._wanted(self._record()).is_met_by(self.libraries())

    def install(self, build: Sequence[str] = (), upgrade: bool = False) -> None:
        with self._locked():
            self._apply(self._record(), build, upgrade)

    def add(self, requirements: Sequence[str], build: Sequence[str] = (), upgrade: bool = False) -> None:
        """A package that was added before takes its new versions."""
        new = [parse_need(written, _TYPED) for written in requirements]
        for need in new:
            if not need.applies:
                raise SkillValidationError(f"The marker of {need.name} leaves out this system. Remove it.")
        with self._locked():
            record = _without(self._record(), {need.name for need in new})
            record.added = sorted({*record.added, *(need.line() for need in new)})
            self._apply(record, build, upgrade)

    def remove(self, requirements: Sequence[str], build: Sequence[str] = ()) -> None:
        names = {parse_need(written, _TYPED).name for written in requirements}
        with self._locked():
            known = [need.name for need in self.added()]
            for name in sorted(names.difference(known)):
                sources = [need.source for need in self.declared.needs if need.name == name]
                hint = f" The pack declares it, in {sources[0]}." if sources else did_you_mean(name, known)
                raise SkillNotFoundError(f"{name} was not added with `skillyard deps add`.{hint}")
            self._apply(_without(self._record(), names), build)

    def set_up(
        self, python: Sequence[str], found_npm: Sequence[str], typed_npm: Sequence[str], build: Sequence[str]
    ) -> dict[str, str]:
        """Install what `needs` found. Gives the reason for each requirement that had to be left out.

        Instructions often name a package that has no wheel or never existed, which must not cost the rest.
        """
        with self._locked():
            bare = replace(self._record(), found=[], npm=[])
            bare.added_npm = _one_of_each([*bare.added_npm, *typed_npm])
            typed = {npm.split_requirement(line)[0] for line in bare.added_npm}
            for_npm = [line for line in found_npm if npm.split_requirement(line)[0] not in typed]
            stated = {need.name for need in (*self.declared.needs, *_beyond_declared(bare))}
            found = [line for line in python if parse_need(line, "setup").name not in stated]
            record = replace(bare, found=sorted(found), npm=sorted(for_npm))
            try:
                self._apply(record, build)
                return {}
            except SkillUnavailableError:
                if not (left_out := self._obstacles(self._wanted(bare), found, for_npm, build)):
                    raise
            record.found = [line for line in record.found if line not in left_out]
            record.npm = [line for line in record.npm if line not in left_out]
            self._apply(record, build)
            return left_out

    def restore(self, pins: Pins, build: Sequence[str] = ()) -> None:
        """Install the versions that a lock holds."""
        with self._locked():
            record = replace(
                self._empty, added=pins.added, found=pins.found, added_npm=pins.added_npm, npm=pins.npm
            )
            self._apply(record, build, pins=pins)

    def forget(self) -> None:
        """For a pack that is removed, so that the next one in its place inherits nothing."""
        if self._file.exists() or self.libraries():
            with self._locked():
                self._file.unlink(missing_ok=True)
                Environments(self._lasting).assign(self.folder, None)

    def _record(self) -> _Record:
        return (
            read_stored(self._file, _Record, "Delete it, and add the pack's packages again.") or self._empty
        )

    def _wanted(self, record: _Record) -> Wanted:
        lists = [*self.declared.needs, *_beyond_declared(record)], self.declared.constraints
        requirements, constraints = (sorted({one.line() for one in needs if one.applies}) for needs in lists)
        return Wanted(requirements, constraints, _one_of_each([*record.npm, *record.added_npm]))

    def _obstacles(
        self, stated: Wanted, found: Sequence[str], for_npm: Sequence[str], build: Sequence[str]
    ) -> dict[str, str]:
        environments, obstacles, kept = Environments(self._lasting), {}, list(stated.requirements)
        if environments.obstacle_to(stated, build):
            return {}
        for line in found:
            if reason := environments.obstacle_to(Wanted([*kept, line], stated.constraints, []), build):
                obstacles[line] = reason
            else:
                kept.append(line)
        for line in for_npm:
            if reason := environments.obstacle_to(Wanted([], [], [line]), build):
                obstacles[line] = reason
        return obstacles

    def _apply(
        self, record: _Record, build: Sequence[str], upgrade: bool = False, pins: Pins = _ANY_VERSIONS
    ) -> None:
        if problems := self.declared.problems:
            raise SkillValidationError("\n  ".join([f"Nothing was installed for {self.folder}:", *problems]))
        build = [parse_need(name, "--build").name for name in build]
        wanted, environments, libraries = self._wanted(record), Environments(self._lasting), self.libraries()
        if wanted.is_empty():
            environment = None
        elif wanted.is_met_by(libraries) and has_versions(libraries, pins) and not upgrade:
            environment = Path(libraries)
        else:
            self._tell(f"Installing packages for {self.folder}.")
            environment = environments.provide(wanted, build, upgrade, pins)
        if record == self._empty:
            self._file.unlink(missing_ok=True)
        else:
            write_stored(self._file, record)
        environments.assign(self.folder, environment)
        environments.tidy()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import Timeout

        from skillyard.loaders.dependencies.migration import install_lock

        try:
            lock = install_lock(self._lasting)
            self._file.parent.mkdir(exist_ok=True)
            try:
                held = lock.acquire(blocking=False)
            except Timeout:
                self._tell("Waiting for another install to finish.")
                held = lock.acquire()
            with held:
                yield
        except OSError as error:
            raise SkillUnavailableError(
                f"The packages cannot be installed under {self._lasting}: {error}. "
                "Mend that, or set state_dir."
            ) from error


def _beyond_declared(record: _Record) -> list[Dependency]:
    added = [parse_need(line, "added") for line in record.added]
    return added + [parse_need(line, "setup") for line in record.found]


def _one_of_each(for_npm: list[str]) -> list[str]:
    """Of two requirements of one package, the later."""
    return sorted({npm.split_requirement(line)[0]: line for line in for_npm}.values())


def _without(record: _Record, names: set[str]) -> _Record:
    added, found = (
        [line for line in lines if parse_need(line, "added").name not in names]
        for lines in (record.added, record.found)
    )
    return replace(record, added=added, found=found)
