"""One pack's dependencies: what it declares, what the operator added, and what is installed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import msgspec

from skillyard.loaders.dependencies import libraries_for, pack_key
from skillyard.loaders.dependencies.declared import Declarations
from skillyard.loaders.dependencies.environments import Environments, Wanted, write_whole
from skillyard.loaders.dependencies.requirements import Need, parse_need
from skillyard.skills.errors import (
    SkillNotFoundError,
    SkillUnavailableError,
    SkillValidationError,
    did_you_mean,
)

FORMAT = 1
_TYPED = "The command line"


class _Format(msgspec.Struct):
    version: int


class _Additions(_Format):
    folder: str
    """For a person who reads the file."""
    added: list[str]


class PackDependencies:
    """Each change is made whole or not at all. `tell` hears of the steps that take a while."""

    def __init__(self, folder: Path, state_folder: Path, tell: Callable[[str], object] = str) -> None:
        self.folder = folder
        self._state = state_folder
        self._tell = tell
        self._record = state_folder / "libraries" / "added" / f"{pack_key(folder)}.json"

    @cached_property
    def declared(self) -> Declarations:
        return Declarations(self.folder)

    def libraries(self) -> str:
        return libraries_for(self.folder, self._state)

    def added(self) -> list[Need]:
        try:
            content = self._record.read_bytes()
            if msgspec.json.decode(content, type=_Format).version > FORMAT:
                raise SkillUnavailableError(f"A newer Skillyard wrote {self._record}. Upgrade this one.")
            return [parse_need(line, "added") for line in msgspec.json.decode(content, type=_Additions).added]
        except FileNotFoundError:
            return []
        except ValueError as error:
            raise SkillUnavailableError(
                f"{self._record} is damaged: {error}. Delete it, and add the pack's packages again."
            ) from error

    def is_current(self) -> bool:
        """Whether what is installed was installed for the requirements as they are now."""
        return not self.declared.problems and self._wanted(self.added()).is_met_by(self.libraries())

    def install(self, build: Sequence[str] = (), upgrade: bool = False) -> None:
        with self._locked():
            self._apply(self.added(), build, upgrade)

    def add(self, requirements: Sequence[str], build: Sequence[str] = (), upgrade: bool = False) -> None:
        """A package that was added before takes its new versions."""
        new = [parse_need(written, _TYPED) for written in requirements]
        for need in new:
            if not need.applies:
                raise SkillValidationError(f"The marker of {need.name} leaves out this system. Remove it.")
        names = {need.name for need in new}
        with self._locked():
            self._apply([need for need in self.added() if need.name not in names] + new, build, upgrade)

    def remove(self, requirements: Sequence[str], build: Sequence[str] = ()) -> None:
        names = {parse_need(written, _TYPED).name for written in requirements}
        with self._locked():
            added = self.added()
            known = [need.name for need in added]
            for name in sorted(names.difference(known)):
                sources = [need.source for need in self.declared.needs if need.name == name]
                hint = f" The pack declares it, in {sources[0]}." if sources else did_you_mean(name, known)
                raise SkillNotFoundError(f"{name} was not added with `skillyard deps add`.{hint}")
            self._apply([need for need in added if need.name not in names], build, upgrade=False)

    def _wanted(self, added: list[Need]) -> Wanted:
        lists = [*self.declared.needs, *added], self.declared.constraints
        return Wanted(*(sorted({need.line() for need in needs if need.applies}) for needs in lists))

    def _apply(self, added: list[Need], build: Sequence[str], upgrade: bool) -> None:
        if problems := self.declared.problems:
            raise SkillValidationError("\n  ".join([f"Nothing was installed for {self.folder}:", *problems]))
        build = [parse_need(name, "--build").name for name in build]
        wanted, environments = self._wanted(added), Environments(self._state)
        if not wanted.requirements:
            environment = None
        elif wanted.is_met_by(libraries := self.libraries()) and not upgrade:
            environment = Path(libraries)
        else:
            self._tell(f"Installing packages for {self.folder}.")
            environment = environments.provide(wanted, build, upgrade)
        if lines := sorted({need.line() for need in added}):
            write_whole(self._record, msgspec.json.encode(_Additions(FORMAT, self.folder.as_uri(), lines)))
        else:
            self._record.unlink(missing_ok=True)
        environments.assign(self.folder, environment)
        environments.tidy()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        try:
            self._state.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._record.parent.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self._state / "libraries" / "install.lock")
            try:
                held = lock.acquire(blocking=False)
            except Timeout:
                self._tell("Waiting for another install to finish.")
                held = lock.acquire()
            with held:
                yield
        except OSError as error:
            raise SkillUnavailableError(
                f"The packages cannot be installed under {self._state}: {error}. Mend that, or set state_dir."
            ) from error
