"""The built-in `workspace` pack. It needs the pool of workers, so it is no folder of the catalogue."""

from skillyard.core.permissions import Permissions
from skillyard.core.registry import SkillRegistry
from skillyard.loaders.workspace.files import FileSkills
from skillyard.loaders.workspace.history import HistorySkills
from skillyard.loaders.workspace.shell import ShellSkill
from skillyard.loaders.workspace.skill_access import SkillAccess
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.shell.sessions import Sessions
from skillyard.skills.config import WORKSPACE_PACK
from skillyard.skills.definition import Pack

_DESCRIPTION = "Run commands in a confined shell, read and write the workspace's files, and undo changes."


def add_workspace_pack(registry: SkillRegistry, pool: Pool, permissions: Permissions) -> Sessions:
    """Gives the shell's sessions, which the caller must close."""
    sessions = Sessions(pool)
    files, history = FileSkills(sessions), HistorySkills(sessions)
    skills = [
        ShellSkill(SkillAccess(registry, permissions), pool, sessions),
        *(files.read_file, files.write_file, files.edit_file),
        *(history.changes, history.undo),
    ]
    registry.add_pack(Pack(WORKSPACE_PACK, description=_DESCRIPTION, builtin=True), skills)
    return sessions
