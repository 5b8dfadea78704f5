"""The last look at what a confined call gives back: its hosts are added, and its secrets are hidden."""

from typing import Any

from skillyard.skills.call import Call
from skillyard.skills.errors import SkillError


def reported_output(call: Call, output: Any) -> Any:
    if call.traffic:
        call.metadata |= call.traffic.as_metadata()
    if call.hiding:
        call.write_log("", is_last=True)
        call.metadata = call.hiding.redactor.within(call.metadata)
        return call.hiding.redactor.within(output)
    return output


def add_to_error(call: Call, error: SkillError) -> SkillError:
    if call.traffic:
        error = call.traffic.explained(error)
    if call.hiding:
        call.write_log("", is_last=True)
        hide = call.hiding.redactor
        return type(error)(
            hide(error.message), retryable=error.retryable, metadata=hide.within(error.metadata)
        )
    return error
