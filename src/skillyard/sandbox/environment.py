"""What a pack's scripts and its shell find around them: variables, programs, a lasting HOME, and git."""

import asyncio
import os
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from skillyard.sandbox.backend import Program
from skillyard.sandbox.git.access import GitAccess, find_access, write_support
from skillyard.sandbox.git.credentials import configs_with_credentials, without_credentials
from skillyard.sandbox.messages import Environment, Policy
from skillyard.sandbox.plugins import plugin_root
from skillyard.sandbox.spawner import Spawner
from skillyard.skills.call import Call
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.disk import folder_name_for, make_private_folder
from skillyard.skills.errors import SkillLimitError, SkillUnavailableError
from skillyard.skills.places import is_within, remove_tree, sizes_under, within_any

UNUSED_SECONDS = 30 * 24 * 3600
"""How long a HOME is kept after its last use."""
_BASH = shutil.which("bash", path=os.defpath)
_RECHECK_SECONDS = 60
"""How long the size of a HOME, and the user's git settings, are taken as known."""


class Environments:
    """Builds the policy and the environment of a script or a shell. It is the one place that does."""

    def __init__(self, config: SkillsConfig, spawner: Spawner) -> None:
        self._config, self._spawner = config, spawner
        self._cache = config.cache_home()
        self._git: dict[str, GitAccess] = {}
        self._measured_homes: set[str] = set()
        self._known_until = 0.0

    async def prepare(
        self, program: Program, call: Call, *, for_shell: bool = False
    ) -> tuple[Policy, Environment]:
        if time.monotonic() > self._known_until:
            self._git, self._measured_homes = {}, set()
            self._known_until = time.monotonic() + _RECHECK_SECONDS
        workspace = call.workspace
        plugin = plugin_root(folder) if (folder := _folder_of(program)) else None
        policy = await self._policy_with_plugin(program, call, plugin)
        if (git := self._git.get(workspace.base)) is None:
            # A server's users must not share the repository that happens to hold all their workspaces.
            found = asyncio.to_thread(find_access, workspace.base, not workspace.is_personal)
            git = self._git[workspace.base] = await found
        outer_configs = [
            path
            for folder in git.folders
            for path in configs_with_credentials(folder)
            if path not in workspace.opened
        ]
        configs = {
            path: text
            for path in (*policy.hidden, *outer_configs)
            if path not in workspace.secrets and (text := without_credentials(path)) is not None
        }
        closed = [path for path in policy.hidden if is_within(path, workspace.base) and path not in configs]
        # Inside a granted folder the state is covered as a whole, which keeps the HOMEs of others closed.
        is_covered = within_any(str(self._cache), (*policy.read, *policy.write))
        try:
            home = "" if is_covered else await self._home(program, call)
            support = write_support(self._cache / "git", git, workspace.base, closed, [*configs.values()])
        except OSError as error:
            raise SkillUnavailableError(
                f"{call.definition.name} needs a HOME in {self._cache}: {error.strerror}. Set state_dir to a "
                "folder that you can write."
            ) from error
        if is_covered:
            with_support = replace(program, readable=(*program.readable, support))
            policy = await self._policy_with_plugin(with_support, call, plugin)
        git_folders = [each for each in git.folders if not within_any(each, policy.guarded)]
        # Inside a git folder, the broker's rules for git take over.
        editable = set(filter(os.path.isdir, (f"{top}/.git" for top in policy.guarded)))
        editable |= workspace.made_by_agent if for_shell else set()
        policy = structs.replace(
            policy,
            read=(*policy.read, *git.read, support),
            write=(*policy.write, *git_folders, *filter(None, [home])),
            read_only=(*(path for path in policy.read_only if path not in editable), *git.read_only),
            guarded=(*policy.guarded, *git_folders),
            hidden=tuple(dict.fromkeys([*policy.hidden, *outer_configs])),
            copies=tuple((path, f"{support}/configs/{number}") for number, path in enumerate(configs)),
            listed=git.listed,
            allows_git=True,
        )
        if recording := policy.recording:
            recording = structs.replace(
                recording,
                left_out=(*recording.left_out, *filter(None, [home])),
                # What a command has done stays, however it ends.
                rolls_back=recording.rolls_back and not for_shell,
            )
            policy = structs.replace(policy, recording=recording)
        return policy, _environment(program, workspace.base, home, support, plugin)

    async def _policy_with_plugin(self, program: Program, call: Call, plugin: str | None) -> Policy:
        # A plugin's folder that holds the workspace also holds files that the user has not granted.
        if plugin is None or call.grants is None or is_within(call.workspace.base, plugin):
            return await self._spawner.policy_for(program, call)
        call.workspace.protect(plugin)
        grants, call.attempt.grants = call.grants, replace(call.grants, read=[*call.grants.read, plugin])
        try:
            policy = await self._spawner.policy_for(program, call)
        finally:
            call.attempt.grants = grants
        if os.path.isdir(clone := f"{plugin}/.git") and not within_any(clone, grants.write):
            return structs.replace(policy, hidden=(*policy.hidden, clone))  # Its config can hold a token.
        return policy

    async def _home(self, program: Program, call: Call) -> str:
        """The worker gets a folder inside the holder, so that it cannot touch the time of last use."""
        # A script that gets raw variables could store them, or be made to by a file that a shell left.
        owner = (
            program.pack,
            _folder_of(program),
            call.user_id,
            call.workspace.base,
            call.definition.environment,
        )
        holder = self._cache / "homes" / folder_name_for(owner)
        home = str(holder / "home")
        if home not in self._measured_homes or not os.path.isdir(home):
            if not await asyncio.to_thread(_make_ready, holder, self._config.home_limit_mb * MEGABYTE):
                raise SkillLimitError(
                    f"The HOME of {program.pack} holds more than {self._config.home_limit_mb:g} MB. Remove "
                    f"{home}, or raise home_limit_mb."
                )
            self._measured_homes.add(home)
        return home


def _folder_of(program: Program) -> str:
    """The pack's own, and not the snapshot of it that may come first."""
    return program.readable[-1] if program.readable else ""


def _environment(
    program: Program, workspace: str, home: str, git_support: str, plugin: str | None
) -> Environment:
    variables = {"GIT_CONFIG_SYSTEM": f"{git_support}/config", "GIT_CONFIG_NOSYSTEM": "0"}
    programs = [f"{git_support}/bin"]
    folder, libraries = _folder_of(program), program.code.libraries
    if home:
        variables["HOME"] = home
    if _BASH:  # Or each bash looks its user up as it starts, and asks the broker for two sockets to do so.
        variables["SHELL"] = _BASH
    if folder:
        variables |= {"SKILL_DIR": folder, "CLAUDE_SKILL_DIR": folder, "CLAUDE_PLUGIN_ROOT": plugin or folder}
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, (program.code.root, libraries)))
    # Caches would litter the workspace and its list of changes, and cannot be written in the pack's folder.
    variables["PYTHONDONTWRITEBYTECODE"] = "1"
    if libraries:
        programs += [f"{libraries}/bin", f"{libraries}/node_modules/.bin"]
        if os.path.isdir(f"{libraries}/node_modules"):
            variables["NODE_PATH"] = f"{libraries}/node_modules"
            variables["NODE_OPTIONS"] = f'--require "{libraries}/node-preload.cjs"'
    return Environment(workspace, variables, programs)


def _make_ready(holder: Path, limit_bytes: float) -> bool:
    """Make the HOME, and remove those long unused. Says whether it is within its limit."""
    state = holder.parent.parent
    make_private_folder(holder / "home")
    (holder / "home").chmod(0o700)
    os.utime(holder)
    for other in (*holder.parent.iterdir(), *state.glob("git/*")):
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > UNUSED_SECONDS:
                remove_tree(str(other))
    try:
        return sum(sizes_under(str(holder))) <= limit_bytes
    except PermissionError:  # A folder that was made unreadable could hold anything.
        return False
