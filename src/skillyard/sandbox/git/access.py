"""What git needs inside the sandbox: the repository's folders, and a few of the user's own settings."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from skillyard.sandbox.git.config import read_settings, read_text
from skillyard.sandbox.git.rules import git_folders_of, run_by_repository
from skillyard.skills import jsonvalue
from skillyard.skills.disk import make_private_folder
from skillyard.skills.places import is_within, remove_tree

_CARRIED_OVER = (
    *("user.name", "user.email", "author.", "committer.", "init.defaultbranch", "pull.rebase", "pull.ff"),
    *("core.autocrlf", "core.eol", "safe.directory", "filter.lfs."),
)
"""The rest of the user's config stays outside, since it can hold credentials."""
_TOUCH_SECONDS = 3600
_WRAPPER = os.path.join(
    os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "guest", "git_wrapper.py"
)
_GIT_SECONDS = 10


class GitAccess(NamedTuple):
    """What the workers of one workspace get beyond it."""

    folders: tuple[str, ...] = ()
    """The repository's git folders, where they lie outside the workspace."""
    listed: tuple[str, ...] = ()
    """The top of the work tree, if the workspace is a subfolder. git lists it to find new files."""
    read: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()
    settings: tuple[tuple[str, str], ...] = ()
    ignored: str = ""
    """The patterns that the user ignores in every repository."""


def find_access(workspace: str, may_look_above: bool) -> GitAccess:
    """Runs git, so it blocks for some milliseconds."""
    listing = _git(workspace, "config", "--list", "--show-scope", "--null").stdout.split(b"\0")
    stated = [
        (key, value)
        for scope, entry in zip(listing[::2], listing[1::2], strict=False)
        for key, _, value in [os.fsdecode(entry).partition("\n")]
        if scope in (b"system", b"global")
    ]
    usual_ignores = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git", "ignore")
    access = GitAccess(
        settings=tuple(each for each in stated if each[0].startswith(_CARRIED_OVER)),
        ignored=read_text(os.path.expanduser(dict(stated).get("core.excludesfile", usual_ignores))),
    )
    above = [workspace, *(map(str, PurePath(workspace).parents) if may_look_above else ())]
    top = next((folder for folder in above if os.path.lexists(f"{folder}/.git")), workspace)
    if hooks := dict(stated).get("core.hookspath"):
        access = access._replace(read_only=(os.path.realpath(os.path.join(top, os.path.expanduser(hooks))),))
    # The broker finds these too, but it has another HOME, so it cannot follow a `~` in them.
    obeyed = [path for path in run_by_repository(top) if "/.git/" not in path]
    access = access._replace(read_only=(*access.read_only, *obeyed))
    if not _belongs_to(top, workspace):
        return access
    own, shared = git_folders_of(top)
    folders = [shared] if is_within(own, shared) else [shared, own]
    on_the_way = above[1 : above.index(top) + 1]
    read = [f"{folder}/{name}" for folder in on_the_way for name in (".git", ".gitignore", ".gitattributes")]
    return access._replace(
        folders=tuple(folder for folder in folders if not is_within(folder, workspace)),
        listed=(top,) if on_the_way else (),
        read=tuple(path for path in read if os.path.isfile(path) and not os.path.islink(path)),
    )


def _belongs_to(top: str, workspace: str) -> bool:
    """Whether the repository at `top` is the workspace's own, so that granting it gives away no other."""
    if top != workspace:
        # A repository of the home folder holds its dotfiles. One that ignores the workspace is unrelated.
        is_home = is_within(os.path.realpath(os.path.expanduser("~")), top)
        if is_home or _git(workspace, "check-ignore", "--quiet", "--no-index", workspace).returncode != 1:
            return False
    own, shared = git_folders_of(top)
    # An unpacked archive can name any folder as the shared one, but cannot put itself inside that folder.
    is_worktree = os.path.dirname(own) == f"{shared}/worktrees" and os.path.isfile(f"{shared}/HEAD")
    if own != shared and not is_worktree:
        return False
    if own == f"{top}/.git":
        return os.path.isdir(own)
    # An unpacked archive can point at any repository, but only a real worktree is pointed back at.
    worktree = os.path.dirname(read_text(f"{own}/gitdir").strip())
    back = worktree or dict(read_settings(f"{own}/config")).get("core.worktree", "")
    return bool(back) and os.path.realpath(os.path.join(own, back)) == top


def _git(folder: str, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    """Only for commands that read settings. A failure to run gives no output."""
    # A relative entry of PATH would find a program in the workspace.
    if (git := shutil.which("git")) and os.path.isabs(git) and not is_within(git, folder):
        with suppress(OSError, subprocess.TimeoutExpired):
            command = [git, "-c", "core.fsmonitor=false", *arguments]
            return subprocess.run(
                command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GIT_SECONDS
            )
    return subprocess.CompletedProcess([], 128, b"")


def write_support(
    parent: Path, access: GitAccess, workspace: str, closed: Sequence[str], configs: Sequence[str]
) -> str:
    """A folder for the sandbox to read, with git's `config` and, where files are closed, a `bin/git`.

    Each text of `configs` is in `configs/NUMBER`.
    The folder is named after its content, so it never changes under a running worker.
    """
    facts = jsonvalue.encode([sys.executable, _WRAPPER, ascii((access, workspace, closed, configs))])
    folder = parent / hashlib.sha256(facts).hexdigest()[:32]
    if folder.is_dir():
        # Only now and then, since a new time also makes the waiting spare worker useless.
        if time.time() - folder.stat().st_mtime > _TOUCH_SECONDS:
            os.utime(folder)
        return str(folder)
    settings = [
        *access.settings,
        ("core.excludesfile", str(folder / "ignore")),
        ("init.templatedir", str(folder / "template")),  # The usual one has hooks, which cannot be made.
        ("gc.auto", "0"),  # It would go on in the background, and be killed when the call ends.
        ("maintenance.auto", "false"),
    ]
    files = {"config": "".join(map(_config_entry, settings)), "ignore": access.ignored}
    files["template/info/exclude"] = ""
    files |= {f"configs/{number}": text for number, text in enumerate(configs)}
    if closed or access.listed:
        files["closed"] = "\0".join([workspace, *closed])
        launch = shlex.join([sys.executable, "-I", "-S", _WRAPPER, str(folder)])
        files["bin/git"] = f'#!/bin/sh\nexec {launch} "$@"\n'
    make_private_folder(parent)
    draft = Path(tempfile.mkdtemp(dir=parent))
    for name, text in files.items():
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).write_bytes(os.fsencode(text))
        (draft / name).chmod(0o700 if name == "bin/git" else 0o600)
    with suppress(OSError):  # Another process has just made the same.
        draft.rename(folder)
    remove_tree(str(draft))
    return str(folder)


def _config_entry(setting: tuple[str, str]) -> str:
    key, value = setting
    section, _, name = key.rpartition(".")
    escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'[{section}]\n\t{name} = "{escaped}"\n'
