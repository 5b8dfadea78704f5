"""What a skill may ask of another skill."""

from time import monotonic

from skillyard.core.registry import SkillRegistry
from skillyard.sandbox.gateway.granting import callers_grants, uses_database
from skillyard.skills.call import Call
from skillyard.skills.errors import SkillLimitError, SkillPermissionError, SkillTimeoutError

MAX_DEPTH = 8
MAX_NESTED_CALLS = 10_000


def check_nested_call(call: Call, parent: Call, registry: SkillRegistry) -> None:
    """Raises unless `parent` may make this call. Notes which confined caller, if any, bounds it."""
    name, caller, root = call.definition.name, parent.definition, parent.root
    root.nested_total += 1
    if parent.depth >= MAX_DEPTH or root.nested_total > MAX_NESTED_CALLS:
        raise SkillLimitError(
            f"{root.definition.name} passed the limit of {MAX_NESTED_CALLS:,} nested calls, {MAX_DEPTH} "
            "deep. Look for a skill that calls itself, or do more in each call."
        )
    if parent.sealed:
        raise SkillPermissionError(f"{caller.name} cannot call other skills.")
    # A thread cannot be stopped, so it can outlive its call.
    if parent.attempt.state == "over" or parent.attempt.deadline <= monotonic():
        raise SkillTimeoutError(f"{caller.name} has ended, so it cannot call {name}.")
    is_bounded = caller.sandbox_level != "none" and not registry.is_builtin(caller)
    bound = call.bounded_by = parent if is_bounded else parent.bounded_by
    if bound and call.definition.requires_network and not bound.definition.requires_network:
        raise SkillPermissionError(
            f"{bound.definition.name} has no network, so it cannot call {name}, which has. "
            f"Grant it with --allow-network {bound.definition.owner}."
        )
    # The gateway holds a worker to its callers' hosts. It cannot do that for what connects in another way.
    definition = call.definition
    if not (bound and definition.requires_network):
        return
    if uses_database(definition, registry.is_builtin(definition)) or not definition.runs_behind_gateway:
        for grants in callers_grants(registry.grants, call):
            if not grants.public:
                raise SkillPermissionError(
                    f"{grants.pack} may reach only certain hosts, so it cannot call {name}, which reaches "
                    f"others. Grant it with --allow-network {grants.pack}."
                )
