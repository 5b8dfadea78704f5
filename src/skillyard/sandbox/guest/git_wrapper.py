"""Stands before git where a work tree has files that the sandbox closes, so that git takes them as unchanged.

Those are secrets and, if the workspace is a subfolder, all that lies outside it. git gets a copy of the index
in which they are marked `skip-worktree`, and ignores those that it does not track. The marks never reach the
real index, where they would hide the user's own changes.

It runs as a program of its own, with the standard library alone: `git_wrapper.py SUPPORT_FOLDER ARGUMENT...`
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from typing import NoReturn

assert sys.platform != "win32"

_OPTIONS_WITH_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
_LEFT_ALONE = """init clone worktree submodule config log show branch tag remote fetch push rev-parse rev-list
cat-file ls-tree for-each-ref reflog shortlog merge-base symbolic-ref help version gc"""
"""These do not compare this work tree with its index, and some start git in other repositories."""
_ONLY_READING = "status diff diff-files diff-index ls-files grep blame describe check-ignore"


def main(support: str, arguments: list[str]) -> NoReturn:
    others = [entry for entry in os.get_exec_path() if entry != f"{support}/bin"]
    if not (git := shutil.which("git", path=os.pathsep.join(others))):
        print("git: command not found", file=sys.stderr)
        sys.exit(127)
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        at += 2 if arguments[at] in _OPTIONS_WITH_A_VALUE else 1
    git_here, command = [git, *arguments[:at]], arguments[at:]
    if command and command[0] not in _LEFT_ALONE.split() and "GIT_INDEX_FILE" not in os.environ:
        found = _output([*git_here, "rev-parse", "--show-toplevel", "--absolute-git-dir"]).splitlines()
        if len(found) == 2 and (closed := _ClosedFiles(support, found[0])).pathspecs:
            sys.exit(_run_without(closed, git_here, command, f"{found[1]}/index"))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(git, [git, *arguments])


class _ClosedFiles:
    """The closed files of the work tree at `top`, as pathspecs and as patterns to ignore."""

    def __init__(self, support: str, top: str) -> None:
        self.top = top
        with open(f"{support}/closed", errors="surrogateescape", newline="") as file:
            workspace, *secrets = file.read().split("\0")
        inside = [path[len(top) + 1 :] for path in secrets if path.startswith(f"{top}/")]
        self.pathspecs = [[f":(literal){path}" for path in inside]] if inside else []
        self.patterns = []
        if workspace.startswith(f"{top}/"):
            steps = workspace[len(top) + 1 :].split("/")
            self.pathspecs.append([f":(literal,exclude){'/'.join(steps)}"])
            for count, step in enumerate(steps):
                parent = "".join(f"/{_literal(each)}" for each in steps[:count])
                self.patterns += [f"{parent}/*", f"!{parent}/{_literal(step)}/"]
        self.patterns += [f"/{_literal(path)}" for path in inside]

    def tracked(self, git: list[str]) -> list[str]:
        """Without those that the user has marked already, or that are in conflict."""
        listings = (_output([*git, "ls-files", "-z", "-t", "--", *each]) for each in self.pathspecs)
        return [entry[2:] for listing in listings for entry in listing.split("\0") if entry[:1] == "H"]


def _run_without(closed: _ClosedFiles, git_here: list[str], command: list[str], index: str) -> int:
    at_top = [*git_here, "-C", closed.top]
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="git-"))
        own_ignores = _output([*at_top, "config", "--path", "core.excludesfile"]).strip()
        with open(f"{scratch}/ignore", "wb") as ignores:
            with suppress(OSError), open(os.path.join(closed.top, own_ignores), "rb") as own:
                ignores.write(own.read())
            ignores.write(os.fsencode("\n".join(["", *closed.patterns, ""])))
        run = [*git_here, "-c", f"core.excludesfile={scratch}/ignore", *command]
        if not (tracked := closed.tracked(at_top)):
            return _run(run)
        writes, lock = command[0] not in _ONLY_READING.split(), f"{index}.lock"
        if writes:
            try:
                open(lock, "x").close()
            except OSError as error:
                print(f"fatal: Unable to create '{lock}': {error.strerror}.", file=sys.stderr)
                return 128
        try:
            copy = os.environ["GIT_INDEX_FILE"] = shutil.copy2(index, f"{scratch}/index")
            _mark(at_top, "--skip-worktree", tracked)
            status = _run(run)
            if writes:
                still_tracked = set(_output([*at_top, "ls-files", "-z"]).split("\0"))
                _mark(at_top, "--no-skip-worktree", [path for path in tracked if path in still_tracked])
                shutil.copyfile(copy, lock)
                # git rereads only files that are no older than the index, and could not reread these.
                shutil.copystat(index, lock)
                os.replace(lock, index)
        except BaseException:
            if writes:
                os.unlink(lock)
            raise
        return status


def _run(command: list[str]) -> int:
    """A signal that ends git must leave this process time to put the index back."""
    with subprocess.Popen(command, close_fds=False) as git:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda received, _: git.send_signal(received))
    return git.returncode if git.returncode >= 0 else 128 - git.returncode


def _mark(git: list[str], option: str, paths: list[str]) -> None:
    names = os.fsencode("".join(f"{path}\0" for path in paths))
    subprocess.run([*git, "update-index", option, "-z", "--stdin"], input=names, check=True)


def _output(command: list[str]) -> str:
    return os.fsdecode(subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout)


def _literal(path: str) -> str:
    return re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
