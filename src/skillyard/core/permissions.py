"""Who may call what, and what the operator has granted to each pack."""

from collections.abc import Collection

from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillPermissionError
from skillyard.skills.grants import Grants

EVERYTHING = "*"


def missing_permissions(definition: SkillDefinition, held: Collection[str]) -> list[str]:
    return [] if EVERYTHING in held else [needed for needed in definition.permissions if needed not in held]


class Permissions:
    """Holds each user's permissions. The executor asks it about the caller, and about a pack's requests."""

    def __init__(self, grants: Grants) -> None:
        self._config = config = grants.config
        self.grants_of = grants.of
        self._by_user = {user: set(held) for user, held in config.user_permissions.items()}

    def grant(self, user_id: str, *permissions: str) -> None:
        self._by_user.setdefault(user_id, set()).update(permissions)

    def revoke(self, user_id: str, *permissions: str) -> None:
        self._by_user.get(user_id, set()).difference_update(permissions)

    def held_by(self, user_id: str | None) -> set[str]:
        if not self._config.enforce_permissions:
            return {EVERYTHING}
        return {*self._config.anonymous_permissions, *(self._by_user.get(user_id, ()) if user_id else ())}

    def check_caller(self, definition: SkillDefinition, user_id: str | None) -> None:
        if missing := missing_permissions(definition, self.held_by(user_id)):
            who = f"the user {user_id!r}" if user_id else "a caller with no user"
            setting = "user_permissions" if user_id else "anonymous_permissions"
            raise SkillPermissionError(
                f"{definition.name} needs {', '.join(map(repr, missing))}, which {who} does not hold. "
                f"Grant it in {setting}, or to every caller with --permit {missing[0]}."
            )

    def check_requests(self, definition: SkillDefinition) -> None:
        """A pack on disk only asks for the network and for variables. The operator decides."""
        pack = definition.owner
        granted = self.grants_of(pack)
        if definition.requires_network and not granted.has_network:
            raise SkillPermissionError(
                f"{pack} asks for the network. Name each host that it needs as --allow-network {pack}:HOST, "
                f"or open all public addresses. Grant it with --allow-network {pack}."
            )
        if own := definition.environment and self._config.own_variables() & {*definition.environment}:
            raise SkillPermissionError(
                f"{pack} asks for {min(own)}, which holds Skillyard's own credentials and cannot be granted. "
                "Give Skillyard and the pack a variable each."
            )
        held = {*granted.variables, *granted.stand_in_variables}
        if missing := [name for name in definition.environment if name not in held]:
            flags = " ".join(f"--allow-env {pack}:{name}" for name in missing)
            raise SkillPermissionError(
                f"{pack} asks for {', '.join(missing)}. It can use a key without seeing it, through "
                f"--secret {pack}:{missing[0]}@HOST, or have the real value. Grant it with {flags}."
            )
