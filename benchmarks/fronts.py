"""What the FastSkill and Lexigram fronts add to a call, beside the bare executor, in one run.

python benchmarks/fronts.py
"""

import asyncio

from timing import figure, race

from skillyard import Pack, Runtime
from skillyard.fastskill import FastSkillService
from skillyard.lexigram import Application, SkillExecutorProtocol, SkillsModule, skill

ARGUMENTS = {"a": 1, "b": 2}
BATCH = [{"skill_id": "sums", "service_name": "add", "parameters": ARGUMENTS}] * 10
TARGET_SECONDS = 3e-6


@skill(aliases=["adder"])
async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


async def main():
    async with Runtime() as runtime, Application.boot(modules=[SkillsModule.configure(runtime)]) as app:
        runtime.registry.add_pack(Pack("sums"), [add])
        resolved = await app.container.resolve(SkillExecutorProtocol)
        service = FastSkillService(runtime)

        async def bare():
            assert (await runtime.executor.execute("sums.add", ARGUMENTS)).unwrap().output == 3

        async def lexigram():
            assert (await resolved.execute("sums.add", ARGUMENTS)).unwrap().output == 3

        async def execute_service():
            assert (await service.execution_service.execute_service("sums", "add", ARGUMENTS))["data"] == 3

        async def execute_tool():
            assert (await service.tool_service.execute_tool("sums", "add", ARGUMENTS))["text"] == "3"

        async def execute_tool_by_alias():
            assert (await service.tool_service.execute_tool("adder", "add", ARGUMENTS))["text"] == "3"

        async def batch_operation():
            assert (await service.execution_service.execute_batch(BATCH))[-1]["data"] == 3

        rivals = (bare, lexigram, execute_service, execute_tool, execute_tool_by_alias, batch_operation)
        times = await race({rival.__name__: rival for rival in rivals}, seconds=0.15)
    times["batch_operation"] /= len(BATCH)
    floor = times.pop("bare")
    figure("The executor alone", floor, "s")
    for name, seconds in times.items():
        figure(f"Added by {name}", seconds - floor, "s", at_most=TARGET_SECONDS)


if __name__ == "__main__":
    asyncio.run(main())
