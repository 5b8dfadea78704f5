import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode
from parity.cluster import NatsServer
from prometheus_client.parser import text_string_to_metric_families

from skillyard import Context, Runtime, SkillsConfig, skill
from skillyard.observe import tracing
from skillyard.servers.http import metrics
from skillyard.servers.nats import Worker

RELAY = '''
from skillyard import Context

async def relay(context: Context) -> int:
    """Call a skill of the host."""
    return await context.call("add")
'''


def traceparent(number):
    return {"traceparent": f"00-{number:032x}-{number:016x}-01"}


@pytest.fixture
def watch(monkeypatch):
    """Gives a runtime the SDK's providers, and gives the spans that have ended."""
    monkeypatch.setattr(tracing, "is_on", False)
    exporter, tracers = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    tracers.add_span_processor(SimpleSpanProcessor(exporter))

    def watch(runtime):
        runtime.executor.instrument(tracers, meters)
        return exporter.get_finished_spans

    watch.tracer, watch.reader = tracers.get_tracer("host"), InMemoryMetricReader()
    meters = MeterProvider([watch.reader], shutdown_on_exit=False)
    return watch


async def test_spans_and_metrics_follow_the_conventions(start, watch, add, log, records):
    runtime = await start(add, audit_dir=log)
    spans = watch(runtime)
    with watch.tracer.start_as_current_span("agent") as agent:
        await runtime.executor.execute("add", {}, "ada", "chat-1")
        await runtime.executor.execute("add", {"a": "hunter2"})
        await runtime.executor.execute("hunter2")
    done, invalid, unknown, _ = spans()
    assert (done.name, done.kind, done.status.is_unset) == ("execute_tool add", SpanKind.INTERNAL, True)
    assert dict(done.attributes) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "add",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.description": "Add two integers.",
        "gen_ai.conversation.id": "chat-1",
        "user.id": "ada",
        "skillyard.skill.source": "injected",
        "skillyard.skill.hash": records()[0]["hash"],
    }
    assert {span.parent.span_id for span in (done, invalid, unknown)} == {agent.context.span_id}
    assert {record["trace_id"] for record in records()} == {f"{agent.context.trace_id:032x}"}
    assert (invalid.status.status_code, invalid.attributes["error.type"]) == (
        StatusCode.ERROR,
        "invalid_params",
    )
    assert "hunter2" not in "".join(span.to_json() for span in spans())
    [metric] = watch.reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    assert (metric.name, metric.unit) == ("gen_ai.execute_tool.duration", "s")
    points = metric.data.data_points
    assert [
        (point.attributes["gen_ai.tool.name"], point.attributes.get("error.type")) for point in points
    ] == [
        ("add", None),
        ("add", "invalid_params"),
        ("(unknown)", "not_found"),
    ]
    assert points[0].sum == (done.end_time - done.start_time) / 1e9
    assert points[0].explicit_bounds[::13] == (0.01, 81.92)


async def test_a_warm_workers_nested_calls_join_the_trace_of_each_call(start, watch, add, write_pack):
    runtime = await start(add, skill_paths=[write_pack("p", RELAY)])
    spans = watch(runtime)
    for _ in range(2):
        (await runtime.executor.execute("p.relay")).unwrap()
    inner, outer, second_inner, second_outer = spans()
    assert (inner.parent, second_inner.parent) == (outer.context, second_outer.context)
    assert outer.parent is second_outer.parent is None


async def test_a_skills_own_span_and_a_cancelled_call_keep_their_places(start, watch, hold):
    async def outer(context: Context) -> None:
        """Call another, inside a span."""
        with watch.tracer.start_as_current_span("step"):
            await context.call("hold")

    runtime = await start(outer, hold)
    spans = watch(runtime)
    running = asyncio.create_task(runtime.executor.execute("outer"))
    await hold.started.get()
    running.cancel()
    await asyncio.wait([running])
    held, step, caller = spans()
    assert (held.parent, step.parent) == (step.context, caller.context)
    assert held.attributes["error.type"] == caller.attributes["error.type"] == "cancelled"


async def test_a_request_joins_the_trace_that_it_names(serve, watch, add):
    site = await serve(add)
    spans = watch(site.runtime)
    await site.ada.post("/v1/skills/add", headers=traceparent(1))
    await site.ada.get("/toolfs/add", headers=traceparent(2))
    await site.post("tools/call", {"name": "add"}, headers=traceparent(3))
    await site.post("tools/call", {"name": "add", "_meta": traceparent(4)}, headers=traceparent(9))
    await site.ada.post("/v1/skills/add")
    await site.ada.post("/v1/skills/add", headers={"traceparent": b"00-\xff"})
    await site.post("tools/call", {"name": "add", "_meta": {"traceparent": [1]}})
    await site.ada.post("/v1/skills/add", headers={"Authorization": "Bearer wrong"})
    assert [span.parent and span.parent.trace_id for span in spans()] == [1, 2, 3, 4, None, None, None]


async def test_each_call_of_an_mcp_session_has_its_own_trace(serve, watch, add):
    site = await serve(add)
    spans = watch(site.runtime)
    async with site.client(mode="legacy") as client:
        await client.call_tool("add", meta=traceparent(1))
        await client.call_tool("add")
    assert [span.parent and span.parent.trace_id for span in spans()] == [1, None]


async def test_a_workers_span_is_a_child_of_its_callers(watch, add, tmp_path, workspace):
    with NatsServer(tmp_path / "nats") as server:
        config = SkillsConfig(workspace=workspace, nats=server.url)
        limited = replace(config, user_limits={"*": {"calls_per_minute": 1}})
        async with Runtime(limited, remote_skills=False) as far:
            far.registry.register(add)
            async with Worker(far), Runtime(config) as near:
                spans, _ = watch(far), watch(near)
                (await near.executor.execute("add")).unwrap()
                received, sent = spans()
                refusal = (await near.executor.execute("add")).unwrap_err()
    assert (received.parent.span_id, received.parent.is_remote) == (sent.context.span_id, True)
    assert sent.attributes["skillyard.skill.source"] == "remote"
    assert (refusal.http_status, len(spans())) == (429, 4)


HOST = """
import asyncio, sys
from skillyard import Runtime, SkillsConfig

async def main():
    async with Runtime(SkillsConfig(enable_builtin=True, builtin_skills=["current_datetime"])) as runtime:
        (await runtime.executor.execute("current_datetime")).unwrap()

asyncio.run(main())
print([name for name in sys.modules if "opentelemetry" in name or "core.audit" in name])
from opentelemetry import trace
asyncio.run(main())
print("skillyard.observe.telemetry" in sys.modules)
from opentelemetry.sdk.trace import TracerProvider, export
trace.set_tracer_provider(provider := TracerProvider())
names = export.ConsoleSpanExporter(formatter=lambda span: span.name)
provider.add_span_processor(export.SimpleSpanProcessor(names))
asyncio.run(main())
"""


def python(*words, **variables):
    environment = os.environ | {"NO_PROXY": "127.0.0.1"} | variables
    return subprocess.run(
        [sys.executable, *words], env=environment, capture_output=True, text=True, check=True
    )


def test_nothing_is_imported_until_the_host_sets_a_provider():
    assert python("-c", HOST).stdout == "[]\nFalse\nexecute_tool current_datetime"


@pytest.fixture
def collector():
    received = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


RUN = ("-m", "skillyard", "run", "current_datetime", "--json")


def test_a_command_exports_by_the_standard_variables(collector):
    url, received = collector
    python(*RUN, OTEL_EXPORTER_OTLP_ENDPOINT=url, OTEL_SDK_DISABLED="true")
    assert received == {}
    done = python(*RUN, OTEL_EXPORTER_OTLP_ENDPOINT=url, OTEL_TRACES_EXPORTER="otlp,console")
    assert json.loads(done.stdout)["success"]
    assert "execute_tool current_datetime" in done.stderr
    [traces] = ExportTraceServiceRequest.FromString(received["/v1/traces"]).resource_spans
    assert [span.name for span in traces.scope_spans[0].spans] == ["execute_tool current_datetime"]
    assert {each.key: each.value.string_value for each in traces.resource.attributes}[
        "service.name"
    ] == "skillyard"
    [measured] = ExportMetricsServiceRequest.FromString(received["/v1/metrics"]).resource_metrics
    assert measured.scope_metrics[0].metrics[0].histogram.data_points[0].count == 1


def test_a_collector_that_hangs_or_a_missing_exporter_fails_no_command():
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        # Far past the suite's own timeout, so a command that waited for it would fail this test.
        done = python(*RUN, OTEL_EXPORTER_OTLP_ENDPOINT=url, OTEL_EXPORTER_OTLP_TIMEOUT="100000")
    assert json.loads(done.stdout)["success"]
    assert "No exporter 'pigeon' is installed" in python(*RUN, OTEL_TRACES_EXPORTER="pigeon").stderr


async def scrape(client):
    families = text_string_to_metric_families((await client.get("/metrics")).text)
    return {
        (each.name.removeprefix("skillyard_"), *each.labels.values()): each.value
        for family in families
        for each in family.samples
    }


async def test_prometheus_reads_the_metrics_behind_the_token(serve, add, hold, log):
    site = await serve(skill(name="größe", cacheable=True)(add), hold, audit_dir=log)
    for arguments in ({}, {}, {"a": "x"}):
        await site.ada.post("/v1/skills/größe", json=arguments)
    assert (await site.ada.get("/metrics", headers={"Authorization": ""})).status_code == 401
    running = asyncio.create_task(site.ada.post("/v1/skills/hold"))
    await hold.started.get()
    expected = {
        ("calls_total", "größe", "ok"): 2,
        ("calls_total", "größe", "invalid_params"): 1,
        ("cached_calls_total", "größe"): 1,
        ("call_duration_seconds_bucket", "größe", "120"): 2,
        ("call_duration_seconds_bucket", "größe", "+Inf"): 2,
        ("call_duration_seconds_count", "größe"): 2,
        ("http_refusals_total", "401"): 1,
        ("running_calls",): 1,
        ("audit_lost_records_total",): 0,
    }
    samples = await scrape(site.bob)
    assert {key: samples.get(key) for key in expected} == expected
    durations = [record.duration_ms for record in site.runtime.executor.history.recent()[1:]]
    assert samples["call_duration_seconds_sum", "größe"] == pytest.approx(sum(durations) / 1000)
    hold.release.release()
    await running


async def test_labels_are_bounded_and_name_no_skill_that_is_hidden(serve, add, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_NAMED_SKILLS", 2)
    skills = [skill(name="hidden", permissions=["x"])(add), add, skill(name="third")(add)]
    site = await serve(*skills, user_permissions={"ada": ["x"]})
    for name in ("hidden", "add", "third", 'made"up', "another"):
        await site.ada.post(f"/v1/skills/{name}")

    async def calls(client):
        return {key[1:]: value for key, value in (await scrape(client)).items() if key[0] == "calls_total"}

    shared = {("add", "ok"): 1, ("(other)", "not_found"): 2}
    assert await calls(site.ada) == shared | {("hidden", "ok"): 1, ("(other)", "ok"): 1}
    assert await calls(site.bob) == shared | {("(other)", "ok"): 2}
