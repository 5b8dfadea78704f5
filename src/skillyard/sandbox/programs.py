"""The programs on the operator's PATH: the files that they need to run, and none of their credentials."""

import glob
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from skillyard.sandbox.system import public_parts
from skillyard.skills.places import is_within, within_any

_PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin")
# An installation is granted by its parts, as its top holds settings and tokens, or is somebody's project.
_LIBRARIES = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "pyvenv.cfg")
_OTHER_PARTS = """share shims versions version installs toolchains tools/image tools/user tools/shared
plugins pyenv.d rbenv.d nodenv.d Cellar opt Library jre jmods release conf/security conf/*.properties
pkg/tool pkg/include go.env VERSION *-linux-gnu"""
_INSTALLED_WHOLE = ("/opt", "/snap")
# Managers whose shims find their home through HOME, which is another folder in the sandbox.
_MANAGER_HOMES = {
    "RUSTUP_HOME": ("~/.rustup", "settings.toml"),
    "VOLTA_HOME": ("~/.volta", "layout.v*"),
    "ASDF_DATA_DIR": ("~/.asdf", ""),
    "MISE_DATA_DIR": ("~/.local/share/mise", ""),
    "PYENV_ROOT": ("~/.pyenv", ""),
    "RBENV_ROOT": ("~/.rbenv", ""),
    "NODENV_ROOT": ("~/.nodenv", ""),
    "JAVA_HOME": ("", ""),
    "GOROOT": ("", "src"),
    "DOTNET_ROOT": ("", "dotnet host shared sdk packs"),
}
_CHOSEN_VERSIONS = ("RUSTUP_TOOLCHAIN", "PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION")


class InstalledPrograms:
    """Looks through PATH once, on the host. The back end grants `paths` to workers that run programs."""

    def __init__(self, private: list[str]) -> None:
        """Skills may write in some `private` folders, so no link in one is believed."""
        self._home = os.path.realpath(os.path.expanduser("~"))
        self._private = [folder for folder in private if not is_within(self._home, folder)]
        self._found: dict[str, None] = {}
        self._searched: set[str] = set()
        entries = [entry for entry in os.get_exec_path() if os.path.isabs(entry)]
        folders = dict.fromkeys([os.path.dirname(sys.executable), *map(os.path.realpath, entries)])
        self.variables = {name: os.environ[name] for name in _CHOSEN_VERSIONS if name in os.environ}
        self.variables["PATH"] = os.pathsep.join(folders)
        for folder in map(os.path.realpath, folders):
            self._add_program_folder(folder)
        self._add_managers()
        self.paths: list[str] = []
        self.listed: list[str] = []
        """Those that are granted only in parts, since they hold a secret. Programs must still list them."""
        for path in self._found:
            if not within_any(os.path.dirname(path), self._found):
                # Settings lie beside programs in ~/bin as under /opt. Only there does a mode tell of them,
                # since users may close all their own files to others.
                by_mode = within_any(path, _INSTALLED_WHOLE)
                parts = [path] if is_within(path, "/usr") else public_parts(path, by_mode=by_mode)
                self.paths += parts
                if parts and parts != [path] and not any(is_within(folder, path) for folder in private):
                    self.listed.append(path)

    def _add_managers(self) -> None:
        for variable, (usual, more_parts) in _MANAGER_HOMES.items():
            named = os.environ.get(variable) or os.path.expanduser(usual)
            if os.path.isdir(named) and self._may_grant(home := os.path.realpath(named)):
                self.variables[variable] = home
                self._add_parts(home, [*_LIBRARIES, *_OTHER_PARTS.split(), *more_parts.split()])
        # asdf and mise keep the user's usual versions in a file in HOME, and also take them from variables.
        with suppress(OSError, ValueError):
            for line in Path(self._home, ".tool-versions").read_text().splitlines():
                if len(words := line.partition("#")[0].split()) > 1:
                    for manager in ("ASDF", "MISE"):
                        self.variables[f"{manager}_{words[0].upper().replace('-', '_')}_VERSION"] = words[1]

    def _add_program_folder(self, folder: str) -> None:
        if folder in self._searched or not self._may_grant(folder) or not os.path.isdir(folder):
            return
        self._searched.add(folder)
        prefix, name = os.path.split(folder)
        if name not in _PROGRAM_FOLDERS and not within_any(folder, _INSTALLED_WHOLE):
            # It may be a project or the downloads, so only its programs count.
            self._found |= dict.fromkeys(filter(_is_program, glob.glob(f"{glob.escape(folder)}/*")))
        else:
            self._found[folder] = None
            # ~/.local/share is where other programs keep their data, keyrings included.
            is_shared = prefix in (self._home, os.path.join(self._home, ".local"))
            parts = [*_LIBRARIES, *([] if is_shared else _OTHER_PARTS.split())]
            if name in _PROGRAM_FOLDERS and not is_within("/usr", prefix):
                self._add_parts(prefix, [*parts, *(["src"] if os.path.exists(f"{prefix}/go.env") else [])])
        for program in _linked_programs(folder):
            self._add_linked_program(program)

    def _add_linked_program(self, program: str) -> None:
        """pipx, npm, Homebrew and vendors' packages put a link on PATH, and the program elsewhere."""
        if not self._may_grant(program):
            return
        self._found[program] = None
        packages, found, _ = program.partition("/node_modules/")
        folder = os.path.dirname(program)
        if found:
            self._found[f"{packages}/node_modules"] = None
        elif os.path.basename(folder) in _PROGRAM_FOLDERS:
            self._add_program_folder(folder)
        # A vendor's folder, such as /opt/google, is the program's own from top to bottom.
        if within_any(os.path.dirname(folder), _INSTALLED_WHOLE):
            self._add_parts("/", [glob.escape("/".join(program.split("/")[1:3]))])

    def _add_parts(self, prefix: str, parts: list[str]) -> None:
        for part in parts:
            for path in map(os.path.realpath, glob.glob(os.path.join(glob.escape(prefix), part))):
                if self._may_grant(path) and is_within(path, prefix):
                    self._found[path] = None

    def _may_grant(self, path: str) -> bool:
        return not (is_within(self._home, path) or within_any(path, self._private))


def _linked_programs(folder: str) -> Iterator[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            # Most of the system's many links lead to a neighbour.
            if entry.is_symlink() and "/" in os.readlink(entry):
                target = os.path.realpath(entry)
                if not is_within(target, "/usr") and _is_program(target):
                    yield target


def _is_program(path: str) -> bool:
    with suppress(OSError):
        return stat.S_ISREG(mode := os.lstat(path).st_mode) and bool(mode & 0o111)
    return False
