"""The workers on a NATS server, as a source of skills."""

from skillyard.core.executor import SkillExecutor
from skillyard.core.sources import Source
from skillyard.remote.caller.fleet import Fleet
from skillyard.skills.nats import nats_settings


class RemoteWorkers(Source):
    def __init__(self, executor: SkillExecutor) -> None:
        self._fleet = Fleet(nats_settings(executor.registry.config.nats), executor)

    async def open(self) -> None:
        await self._fleet.start()

    async def close(self) -> None:
        await self._fleet.close()
