"""The executor that a runtime has: the core's, with its usual observers attached."""

from typing import TYPE_CHECKING

from skillyard.core.executor import SkillExecutor
from skillyard.core.registry import SkillRegistry
from skillyard.observe import tracing
from skillyard.observe.history import CallHistory
from skillyard.sandbox.workspace import Workspace
from skillyard.skills.call import Confirm

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider

    from skillyard.observe.audit.writer import AuditLog
    from skillyard.observe.telemetry import Telemetry


class ObservedExecutor(SkillExecutor):
    """Keeps the recent calls in `history`, and an audit log and telemetry where they are asked for."""

    def __init__(self, registry: SkillRegistry, workspace: Workspace, confirm: Confirm | None) -> None:
        super().__init__(registry, workspace, confirm)
        config = registry.config
        self.history = CallHistory()
        self.observers.on_end.append(self.history.add)
        self.audit: AuditLog | None = None
        self._telemetry: Telemetry | None = None
        if config.audit or (config.audit is None and config.audit_dir is not None):
            from skillyard.observe.audit import writer

            self.audit = writer.AuditLog(config)
            self.observers.on_attempt.append(self.audit.add_start)
            self.observers.on_end.append(self.audit.add_ending)
        if tracing.has_providers():
            self.instrument()

    def instrument(
        self, tracer_provider: "TracerProvider | None" = None, meter_provider: "MeterProvider | None" = None
    ) -> None:
        """Make OpenTelemetry spans and metrics with these providers, or with the global ones."""
        from skillyard.observe.telemetry import Telemetry

        if self._telemetry is None:
            self._telemetry = Telemetry()
            self.observers.on_call.append(self._telemetry.begin)
            self.observers.on_end.insert(0, self._telemetry.end)  # It gives the audit log the trace's id.
        self._telemetry.use_providers(tracer_provider, meter_provider)

    async def close(self) -> None:
        if self.audit:
            self.audit.close()
        await super().close()
