"""Carries a trace from one process to another. Until tracing is on, it imports nothing and does nothing."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

TRACE_HEADERS = ("traceparent", "tracestate")
_NOTHING = nullcontext()

is_on = False
"""Set once a runtime of this process makes spans."""


def has_providers() -> bool:
    """Whether the program has set a global tracer or meter provider, in place of the API's stand-ins."""
    getters = {"opentelemetry.trace": "get_tracer_provider", "opentelemetry.metrics": "get_meter_provider"}
    for name, getter in getters.items():
        # Another thread may be half-way through importing it.
        get = getattr(sys.modules.get(name), getter, None)
        if get and not type(get()).__module__.startswith(name):
            return True
    return False


def current_trace_id() -> str | None:
    if not is_on:
        return None
    from opentelemetry import trace

    number = trace.get_current_span().get_span_context().trace_id
    return trace.format_trace_id(number) if number else None


def outgoing_headers() -> dict[str, str]:
    """The W3C headers that make another process's spans children of the current one."""
    headers: dict[str, str] = {}
    if is_on:
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(headers)
    return headers


def continuing(headers: Mapping[str, object] | None) -> AbstractContextManager[None]:
    """Calls made inside join the trace that the headers name. Headers that name none are ignored."""
    return _continued(headers) if is_on and headers and "traceparent" in headers else _NOTHING


@contextmanager
def _continued(headers: Mapping[str, object]) -> Iterator[None]:
    from opentelemetry import context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    carrier = {name: value for name in TRACE_HEADERS if isinstance(value := headers.get(name), str)}
    token = context.attach(TraceContextTextMapPropagator().extract(carrier, context.get_current()))
    try:
        yield
    finally:
        context.detach(token)
