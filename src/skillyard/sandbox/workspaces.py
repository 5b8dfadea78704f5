"""Which workspace each user works in."""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import replace

from skillyard.sandbox.workspace import Workspace
from skillyard.skills.config import SkillsConfig
from skillyard.skills.errors import SkillUnavailableError
from skillyard.skills.paths import USERS_FOLDER

_PLAIN_NAME = re.compile(r"[a-z0-9][a-z0-9_@-]*(\.[a-z0-9_@-]+)*")
_MAX_NAME = 64


class Workspaces:
    """With `user_tokens`, each user has a folder of their own inside the configured workspace.

    A caller with no user works in the configured one, in which the users' folders are closed like secrets.
    """

    def __init__(self, config: SkillsConfig, common: Workspace) -> None:
        self.common = common
        self._config = config
        self._by_user: dict[str | None, Workspace] = {}
        self._holder = os.path.join(common.base, USERS_FOLDER)
        self.are_separate = bool(config.user_tokens and common.root) and not config.shared_workspace
        self._kept_apart: set[str] = set()
        # Also without `user_tokens`, since another process may serve users from the same workspace.
        if not config.shared_workspace:
            common.secrets.append(self._holder)

    def keep_apart(self, user_id: str) -> None:
        """For a NATS worker, which has no tokens, and learns from each call that its user has own files."""
        if self.common.root and not self._config.shared_workspace:
            self._kept_apart.add(user_id)

    def of(self, user_id: str | None) -> Workspace:
        if not (self.are_separate or user_id in self._kept_apart):
            return self.common
        if user_id not in self._by_user:
            self._by_user[user_id] = self._own(user_id) if user_id else self._common_with_holder()
        return self._by_user[user_id]

    def _common_with_holder(self) -> Workspace:
        # The sandbox can close only a folder that exists. If it cannot be made, no skill can make it either.
        with suppress(OSError):
            os.mkdir(self._holder, 0o700)
        return self.common

    def _keep_out_of_git(self) -> None:
        """Or the operator's `git add` would commit every user's files, and show them to all."""
        with suppress(OSError), open(os.path.join(self._holder, ".gitignore"), "x") as file:
            file.write("*\n")

    def _own(self, user_id: str) -> Workspace:
        folder = os.path.join(self._holder, folder_name(user_id))
        try:
            for step in (self._holder, folder):
                with suppress(FileExistsError):
                    os.mkdir(step, 0o700)
                if os.path.islink(step) or not os.path.isdir(step):
                    raise NotADirectoryError(0, f"{step} is not a plain folder")
        except OSError as error:
            raise SkillUnavailableError(
                f"The workspace of {user_id!r} cannot be made: {error.strerror}. Let Skillyard's user write "
                f"in {self.common.base}, or set shared_workspace: true."
            ) from error
        self._keep_out_of_git()
        # A path that the operator has opened to everyone may hold the other users' folders.
        names = {*os.listdir(self._holder), *map(folder_name, self._config.user_tokens)}
        others = [path for name in sorted(names) if (path := os.path.join(self._holder, name)) != folder]
        for path in others:
            with suppress(OSError):
                os.mkdir(path, 0o700)
        for earlier in self._by_user.values():
            if earlier is not self.common and folder not in earlier.secrets:
                earlier.secrets.append(folder)
        config = replace(self._config, workspace=folder, secret_paths=[*self._config.secret_paths, *others])
        return Workspace(config, part_of=self.common)


def folder_name(user_id: str) -> str:
    """The id itself if that is a safe name on every file system, and otherwise a name with its hash."""
    if _PLAIN_NAME.fullmatch(user_id) and len(user_id) <= _MAX_NAME:
        return user_id
    digest = hashlib.sha256(user_id.encode(errors="surrogatepass")).hexdigest()[:16]
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', user_id)[:_MAX_NAME]}+{digest}"
