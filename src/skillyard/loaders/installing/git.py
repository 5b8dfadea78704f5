"""Reads a commit through the user's own git, with their credentials and settings.

Nothing is checked out, so no hook, filter or submodule of the repository can run or be fetched.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal
from urllib.parse import unquote

from skillyard.loaders.installing.addresses import Address
from skillyard.loaders.installing.trees import Tree, TreeFile
from skillyard.skills.errors import SkillNotFoundError, SkillUnavailableError

_KINDS: dict[bytes, Literal["program", "link", "submodule"]] = {
    b"100755": "program",
    b"120000": "link",
    b"160000": "submodule",
}
# git sets these for its hooks, and they would point our commands at the user's own repository.
_OF_ANOTHER_REPOSITORY = re.compile(
    r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|OBJECT_DIRECTORY|SHALLOW_FILE|QUARANTINE_PATH)"
)
_SETTINGS = (
    "protocol.ext.allow=never",
    f"core.hooksPath={os.devnull}",
    "gc.auto=0",
    "maintenance.auto=false",
)
_UNREACHABLE = re.compile(
    r"authentication|could not read|permission denied|unable to access|not found|unable to connect",
    re.IGNORECASE,
)


class _Repository:
    """Runs git in one repository."""

    def __init__(self, git_folder: str, may_fetch: bool = False) -> None:
        if not (program := shutil.which("git")):
            raise SkillUnavailableError("This source needs git. Install it, and put it on PATH.")
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        self._command = [program, *settings, "--no-replace-objects", f"--git-dir={git_folder}"]
        self._variables = {
            name: value for name, value in os.environ.items() if not _OF_ANOTHER_REPOSITORY.fullmatch(name)
        }
        self._variables["LC_ALL"] = "C"
        if not os.isatty(0):
            self._variables["GIT_TERMINAL_PROMPT"] = "0"
        if not may_fetch:
            # A partial clone would fetch a missing file, with whatever command its own config names.
            self._variables["GIT_ALLOW_PROTOCOL"] = "none"

    def run(self, *words: str) -> subprocess.CompletedProcess[bytes]:
        command = [*self._command, *words]
        return subprocess.run(
            command, env=self._variables, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )

    def start(self, *words: str) -> subprocess.Popen[bytes]:
        pipe, command = subprocess.PIPE, [*self._command, *words]
        return subprocess.Popen(
            command, env=self._variables, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        )

    def commit_of(self, ref: str) -> str:
        return self.run("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}").stdout.decode().strip()


class GitTree(Tree):
    """One commit, whose files come from a running `git cat-file`."""

    def __init__(self, repository: _Repository, commit: str, reader: subprocess.Popen[bytes]) -> None:
        listing = repository.run("ls-tree", "-r", "-z", "--long", "--full-tree", commit)
        if listing.returncode:
            raise SkillUnavailableError(f"git could not list the commit {commit}: {_said(listing)}")
        entries = {}
        for line in listing.stdout.split(b"\0")[:-1]:
            details, _, path = line.partition(b"\t")
            mode, _, key, size = details.split()
            entries[os.fsdecode(path)] = TreeFile(
                _KINDS.get(mode, "file"), int(size) if size.isdigit() else 0, key.decode()
            )
        super().__init__(entries, commit)
        self._reader = reader

    def read(self, entry: TreeFile) -> bytes:
        requests, answers = self._reader.stdin, self._reader.stdout
        assert requests is not None
        assert answers is not None
        requests.write(f"{entry.key}\n".encode())
        requests.flush()
        is_found = answers.readline().endswith(b" blob %d\n" % entry.size)
        if not is_found or len(content := answers.read(entry.size + 1)) <= entry.size:
            raise SkillUnavailableError(
                f"The repository lacks the object {entry.key}. Add from a complete clone, or from its URL."
            )
        return content[:-1]


def git_folder_of(folder: str) -> str:
    """If the folder is the top of a repository, with or without a work tree."""
    if os.path.exists(inner := os.path.join(folder, ".git")):
        return inner
    return folder if os.path.isfile(f"{folder}/HEAD") and os.path.isdir(f"{folder}/objects") else ""


@contextmanager
def open_commit(address: Address) -> Iterator[GitTree]:
    """A repository on this machine is read where it lies. Any other is fetched into a temporary folder."""
    folder = address.location if address.is_local else unquote(address.location.partition("file://")[2])
    if git_folder := folder and git_folder_of(folder):
        repository = _Repository(git_folder)
        with _reading(repository, repository.commit_of(address.ref or "HEAD"), address) as tree:
            yield tree
    elif address.is_local:
        raise SkillNotFoundError(f"{address.location} is not the top of a git repository.")
    else:
        import tempfile

        with tempfile.TemporaryDirectory(prefix="skillyard-") as scratch:
            repository = _Repository(scratch, may_fetch=True)
            with _reading(repository, _fetch(repository, address), address) as tree:
                yield tree


@contextmanager
def _reading(repository: _Repository, commit: str, address: Address) -> Iterator[GitTree]:
    if not commit:
        missing = f"branch, tag or commit {address.ref}" if address.ref else "commit on its default branch"
        raise SkillNotFoundError(f"{address.location} has no {missing}.")
    with repository.start("cat-file", "--batch") as reader:
        yield GitTree(repository, commit, reader)


def _fetch(repository: _Repository, address: Address) -> str:
    """The commit that the address names, or nothing."""
    url, ref = address.with_password or address.location, address.ref or "HEAD"
    repository.run("init", "--quiet", "--bare", "--template=")
    fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
    done = repository.run(*fetch, "--depth=1", "--", url, ref)
    if not done.returncode:
        return repository.commit_of("FETCH_HEAD")
    if not _UNREACHABLE.search(_said(done)):
        # A short commit id, or a server that gives only whole histories.
        is_commit = re.fullmatch(r"[0-9a-fA-F]{4,64}", ref)
        everything = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
        done = repository.run(*fetch, "--", url, *(everything if is_commit else [ref]))
        if not done.returncode or "couldn't find remote ref" in _said(done):
            return "" if done.returncode else repository.commit_of(ref if is_commit else "FETCH_HEAD")
    raise SkillUnavailableError(
        f"git could not fetch {address.location}. Check the address, and that `git ls-remote` works for it "
        f"with your credentials.\n{_said(done).replace(url, address.location)}"
    )


def _said(done: subprocess.CompletedProcess[bytes]) -> str:
    return done.stderr.decode(errors="replace").strip()[-2000:]
