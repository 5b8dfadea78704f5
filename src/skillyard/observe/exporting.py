"""Providers for a process that is Skillyard's own, set up by the standard OTEL_* variables."""

import atexit
import logging
import os
import sys
import threading
from importlib.util import find_spec
from time import monotonic
from typing import Any

from skillyard.observe.tracing import has_providers
from skillyard.skills.extras import how_to_add

LAST_EXPORT_SECONDS = 3
_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}

logger = logging.getLogger("skillyard")


def export_by_environment() -> None:
    """Does nothing unless a variable names an endpoint or an exporter, and never fails a command."""
    traces, metrics = _exporter_names("TRACES"), _exporter_names("METRICS")
    if not (traces or metrics) or _variable("SDK_DISABLED").lower() == "true" or has_providers():
        return
    try:
        if not (find_spec("opentelemetry") and find_spec("opentelemetry.sdk")):
            raise ValueError(f"It needs an extra. {how_to_add('otel')}")
        _start(
            [_exporter("traces", name) for name in traces], [_exporter("metrics", name) for name in metrics]
        )
    except Exception as error:  # The variables may be meant for other programs.
        logger.warning("The OTEL_* variables ask for telemetry, but none is exported. %s", error)


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip()


def _exporter_names(signal: str) -> list[str]:
    has_endpoint = _variable(f"EXPORTER_OTLP_{signal}_ENDPOINT") or _variable("EXPORTER_OTLP_ENDPOINT")
    names = _variable(f"{signal}_EXPORTER").lower() or ("otlp" if has_endpoint else "")
    return [name for name in names.replace(",", " ").split() if name != "none"]


def _exporter(signal: str, name: str) -> Any:
    from importlib.metadata import entry_points

    if name == "otlp":
        protocol = _variable(f"EXPORTER_OTLP_{signal.upper()}_PROTOCOL") or _variable(
            "EXPORTER_OTLP_PROTOCOL"
        )
        name = _OTLP.get(protocol or "http/protobuf", protocol)
    for found in entry_points(group=f"opentelemetry_{signal}_exporter", name=name):
        # Stdout carries a command's result, or the MCP protocol.
        return found.load()(out=sys.stderr) if name == "console" else found.load()()
    raise ValueError(f"No exporter {name!r} is installed. Install its package, or use otlp by http/protobuf")


def _start(span_exporters: list[Any], metric_exporters: list[Any]) -> None:
    from opentelemetry import metrics, trace
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
    from opentelemetry.sdk.resources import SERVICE_NAME, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: "skillyard"}))
    spans = TracerProvider(resource=resource, shutdown_on_exit=False)
    for exporter in span_exporters:
        spans.add_span_processor(BatchSpanProcessor(exporter))
    readers = [
        each if isinstance(each, MetricReader) else PeriodicExportingMetricReader(each)
        for each in metric_exporters
    ]
    meters = MeterProvider(readers, resource, shutdown_on_exit=False)
    if span_exporters:
        trace.set_tracer_provider(spans)
    metrics.set_meter_provider(meters)

    # The SDK's own exit waits out every retry to a collector that is down. No thread can start that late.
    leaving = threading.Event()
    last_exports = [
        threading.Thread(target=lambda end=end: leaving.wait() and end(), daemon=True)
        for end in (spans.shutdown, meters.shutdown)
    ]
    for thread in last_exports:
        thread.start()

    @atexit.register
    def leave() -> None:
        leaving.set()
        deadline = monotonic() + LAST_EXPORT_SECONDS
        for thread in last_exports:
            thread.join(max(0, deadline - monotonic()))
