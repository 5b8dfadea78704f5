"""What any code that runs in a worker may touch, in words."""

from collections.abc import Sequence

from skillyard.sandbox.backend import Program
from skillyard.sandbox.spawner import Spawner
from skillyard.skills.definition import LIMIT_UNITS
from skillyard.skills.errors import SkillError
from skillyard.skills.places import within_any
from skillyard.skills.reach import Reach, Rule

FRESH_PROCESS = "a fresh process for each call"


def reach_of_worker(
    spawner: Spawner,
    program: Program,
    where: str,
    more: Sequence[Rule] = (),
    *,
    changes_folders: bool = False,
) -> Reach:
    """`where` names the process that a call gets. `more` are rules that hold only if it is confined."""
    refusal = None
    try:
        spawner.check_confinement(program.pack, program.builtin)
    except SkillError as error:
        refusal = error.message
    guarantees = spawner.backend_for(changes_folders).guarantees
    if not (guarantees.confines or refusal):
        text = f"Not confined, since {guarantees.mechanism}. It can reach all that Skillyard's user can."
        return Reach(False, [Rule("Runs", text)])
    # A snapshot of its folder, which lies among Skillyard's own files, would tell the reader nothing.
    folders = [path for path in program.readable if not within_any(path, spawner.workspace.secrets)]
    own = [] if program.builtin else folders
    rules = [
        Rule("Runs", f"Confined, in {where}."),
        Rule("Reads", f"The system's programs and libraries, and its own code{':' if own else '.'}", own),
        Rule("Writes", "A private scratch folder."),
        *more,
    ]
    if changes_folders and not refusal and (gap := guarantees.gaps.get("workspace")):
        rules.append(Rule("Runs", gap))
    return Reach(True, rules, ["timeout_seconds", *LIMIT_UNITS], refusal)
