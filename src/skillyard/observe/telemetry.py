"""OpenTelemetry spans and metrics, by the GenAI conventions for `execute_tool`. Imported only when on."""

from importlib.metadata import version
from time import time_ns
from typing import Any, NamedTuple

from opentelemetry import context, metrics, trace

from skillyard.core.call import OK, Ending, ManagedCall
from skillyard.core.entry import Entry
from skillyard.observe import tracing
from skillyard.skills.call import Call

BUCKETS = [0.01 * 2**step for step in range(14)]
UNKNOWN = "(unknown)"
"""Stands for a name that is no skill's, since a caller can make up any number of those."""


class _OpenSpan(NamedTuple):
    span: trace.Span
    token: Any
    started_ns: int


class Telemetry:
    """Observes an executor. Each call's span is the current one from `begin` until `end`."""

    def __init__(self) -> None:
        self._open: dict[Call, _OpenSpan] = {}
        tracing.is_on = True

    def use_providers(
        self, tracer_provider: trace.TracerProvider | None, meter_provider: metrics.MeterProvider | None
    ) -> None:
        scope = "skillyard", version("skillyard")
        self._tracer = trace.get_tracer(*scope, tracer_provider)
        self._duration = metrics.get_meter(*scope, meter_provider).create_histogram(
            "gen_ai.execute_tool.duration",
            "s",
            "The duration of a single tool execution.",
            explicit_bucket_boundaries_advisory=BUCKETS,
        )

    def begin(self, call: ManagedCall) -> None:
        self._open[call] = self._start_span(call.entry, call.parent)

    def _start_span(self, entry: Entry | None, parent: Call | None) -> _OpenSpan:
        # A worker's requests come through a pipe, whose reader still has the context of its first call.
        within = context.get_current()
        if parent and parent.attempt.relays_outputs and parent in self._open:
            within = trace.set_span_in_context(self._open[parent].span, context.Context())
        attributes = {"gen_ai.operation.name": "execute_tool", **_tool(entry)}
        if entry:
            definition = entry.definition
            attributes["gen_ai.tool.description"] = definition.description[:1000]
            attributes["skillyard.skill.source"] = definition.source
            attributes["skillyard.skill.hash"] = entry.content_hash
            if definition.source == "folder":
                attributes["gen_ai.skill.name"] = definition.owner
        name, now = f"execute_tool {attributes['gen_ai.tool.name']}", time_ns()
        span = self._tracer.start_span(name, within, attributes=attributes, start_time=now)
        return _OpenSpan(span, context.attach(trace.set_span_in_context(span, within)), now)

    def end(self, ending: Ending) -> None:
        if ending.status:  # A request that was no call, and may be a stranger's.
            return
        call = ending.call
        entry = call.entry if call else None
        span, token, started_ns = (
            self._open.pop(call) if call in self._open else self._start_span(entry, ending.parent)
        )
        labels, ending.trace_id = _tool(entry), tracing.current_trace_id()
        if ending.outcome != OK:
            # The code alone: a message can quote the arguments.
            labels["error.type"] = ending.outcome
            span.set_attribute("error.type", ending.outcome)
            span.set_status(trace.StatusCode.ERROR)
        if ending.user_id is not None:
            span.set_attribute("user.id", ending.user_id)
        if call and call.session_id is not None:
            span.set_attribute("gen_ai.conversation.id", call.session_id)
        if call and call.cached:
            span.set_attribute("skillyard.cached", True)
        now = time_ns()
        self._duration.record(max(0, now - started_ns) / 1e9, labels)
        context.detach(token)
        span.end(now)


def _tool(entry: Entry | None) -> dict[str, str]:
    return {"gen_ai.tool.name": entry.definition.name if entry else UNKNOWN, "gen_ai.tool.type": "function"}
