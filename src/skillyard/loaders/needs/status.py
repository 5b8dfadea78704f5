"""Whether each of a pack's needs is met on this machine, and if not, what would meet it."""

import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import PathFinder
from pathlib import Path

from skillyard.loaders.dependencies import libraries_for
from skillyard.loaders.installing.saved_grants import SavedGrants, saved_grants
from skillyard.loaders.needs.clues import Kind, is_key
from skillyard.loaders.needs.known import PROGRAMS, SystemPackage
from skillyard.loaders.needs.reader import Need
from skillyard.skills.config import SkillsConfig
from skillyard.skills.grants import PackGrants, grants_of

_INSTALL_COMMANDS = {"apt": "sudo apt install", "dnf": "sudo dnf install", "brew": "brew install"}


@dataclass(frozen=True)
class NeedStatus:
    """One row of `skillyard needs`, and one object of its JSON."""

    name: str
    kind: Kind
    evidence: str
    met: bool
    optional: bool
    """The pack has a way to do without it, or only an example uses it."""
    requirement: str
    """What `setup` installs for it, if anything."""
    fix: str
    """Empty if it is met."""


def statuses_of(needs: list[Need], folder: str, name: str, config: SkillsConfig) -> list[NeedStatus]:
    """`name` is the one by which the config's grants know the pack."""
    machine = _Machine(Path(folder), name, config)
    return [machine.status_of(need) for need in needs]


def unmet(needs: list[NeedStatus]) -> list[NeedStatus]:
    return [need for need in needs if not (need.met or need.optional)]


def in_words(needs: list[NeedStatus]) -> list[str]:
    """A sentence for each fix, with the needs that it meets."""
    by_fix: dict[str, list[str]] = {}
    for need in needs:
        by_fix.setdefault(need.fix, []).append(f"{need.name} ({need.kind})")
    return [f"It needs {', '.join(names)}. {fix}" for fix, names in by_fix.items()]


class _Machine:
    """What one pack would find here: its own packages, Skillyard's, the programs on PATH and its grants."""

    def __init__(self, folder: Path, name: str, config: SkillsConfig) -> None:
        self._folder, self._name, self._config = folder, name, config
        self._setup = f"`skillyard setup {shlex.quote(name)}`"

    @cached_property
    def _libraries(self) -> str:
        return libraries_for(self._folder, self._config.lasting_folder())

    @cached_property
    def _saved(self) -> SavedGrants:
        return saved_grants(self._folder) if self._config.saved_grants else SavedGrants("")

    @cached_property
    def _grants(self) -> PackGrants:
        return grants_of(self._config, self._name, self._saved.in_force(self._config))

    def status_of(self, need: Need) -> NeedStatus:
        fix_for = {
            "python": self._python_fix,
            "npm": self._npm_fix,
            "program": self._program_fix,
            "host": self._host_fix,
            "variable": self._variable_fix,
        }
        fix = fix_for[need.kind](need)
        evidence = "; ".join(need.evidence)
        return NeedStatus(need.name, need.kind, evidence, not fix, need.optional, need.requirement, fix)

    def _python_fix(self, need: Need) -> str:
        from importlib.metadata import distributions

        from packaging.requirements import Requirement

        own = [
            folder for folder in sys.path if os.path.basename(folder) in ("site-packages", "dist-packages")
        ]
        folders = [*filter(None, [self._libraries]), *own]
        installed = (
            next(iter(distributions(name=need.name, path=folders)), None) if need.requirement else None
        )
        if installed:
            is_met = Requirement(need.requirement).specifier.contains(installed.version, prereleases=True)
        else:
            # Another package may provide the module, as `opencv-python` and its headless build both do.
            is_met = bool(need.modules) and all(_has_module(module, folders) for module in need.modules)
        if is_met:
            return ""
        if need.requirement:
            return f"Install with {self._setup}."
        return f"Check which package is meant, and add it with `skillyard deps add {self._name} PACKAGE`."

    def _npm_fix(self, need: Need) -> str:
        tops = filter(None, (self._libraries, str(self._folder), str(self._folder / "scripts")))
        if any(Path(top, "node_modules", need.name, "package.json").is_file() for top in tops):
            return ""
        if need.requirement:
            return f"Install with {self._setup}."
        return f"Check which package is meant, and add it with `skillyard setup {self._name} --npm PACKAGE`."

    def _program_fix(self, need: Need) -> str:
        own = [f"{self._libraries}/bin", f"{self._libraries}/node_modules/.bin"] if self._libraries else []
        if shutil.which(need.name, path=os.pathsep.join([*own, os.environ.get("PATH", os.defpath)])):
            return ""
        for manager, package in PROGRAMS.get(need.name, SystemPackage())._asdict().items():
            if package and shutil.which(manager):
                return f"Install with `{_INSTALL_COMMANDS[manager]} {package}`."
        return "Install that as its makers say, and put it on PATH."

    def _host_fix(self, need: Need) -> str:
        host, _, port = need.name.partition(":")
        if self._grants.public or any(
            rule.covers(host, int(port or 0) or None) for rule in self._grants.hosts
        ):
            return ""
        return f"Grant hosts with {self._setup} in a terminal, or with --allow-network {self._name}:HOST."

    def _variable_fix(self, need: Need) -> str:
        if need.name in self._grants.stand_in_variables and need.name not in self._from_environment():
            return ""
        if need.name in (*self._grants.stand_in_variables, *self._grants.variables, *self._saved.keys):
            return "" if os.environ.get(need.name) else "It is granted. Set it where Skillyard starts."
        option = f"--secret {self._name}:NAME@HOST" if is_key(need.name) else f"--allow-env {self._name}:NAME"
        return f"Grant it with {self._setup} in a terminal, or with {option}."

    def _from_environment(self) -> set[str]:
        """The variables of those secrets whose values the config does not give."""
        return {one.variable for one in self._grants.secrets.values() if getattr(one, "value", "") is None}


def _has_module(module: str, folders: list[str]) -> bool:
    """Nothing is imported, not even the packages above it."""
    top, *inner = module.split(".")
    if not inner:
        return PathFinder.find_spec(top, folders) is not None
    return any(os.path.isdir(os.path.join(folder, top, *inner)) for folder in folders)
