"""What a pipeline adds to each step, and what ToolFS adds to a call.

    python benchmarks/compose.py

Each figure is the difference from the same calls made straight on the executor.
"""

import asyncio
import time

from timing import figure, race, readable

from skillyard import Pack, Runtime, SkillChain, SkillPipeline
from skillyard.toolfs import ToolFS

STEPS = 10
MOUNTS = 100_000


async def add(a: int, b: int = 1) -> int:
    return a + b


async def search(query: str, top_k: int = 5) -> int:
    return len(query) + top_k


def report(title, times, share=1):
    print(f"{title}: executor alone {readable(times['executor'] / share)}")
    for name, seconds in times.items():
        if name != "executor":
            added = (seconds - times["executor"]) / share
            figure(f"{title}: added by {name}", added, "s")


async def steps(runtime):
    executor, pipeline, referring = runtime.executor, SkillPipeline(), SkillPipeline()
    for number in range(STEPS):
        pipeline.add_stage("add", output_key=f"sum{number}" if number else "a")
        referring.add_stage("add", f"sum{number}", params={"a": {"$from": number - 1} if number else 0})
    chain = SkillChain(["add"] * STEPS)
    runtime.registry.register(pipeline.as_skill(runtime.registry, name="registered"))

    async def by_hand():
        total = 0
        for _ in range(STEPS):
            total = (await executor.execute("add", {"a": total})).unwrap().output

    rivals = {
        "pipeline": lambda: pipeline.execute(executor, {"a": 0}),
        "pipeline with references": lambda: referring.execute(executor),
        "chain": lambda: chain.execute(executor, {"a": 0}),
        "pipeline registered as a skill": lambda: executor.execute("registered", {"a": 0}),
    }
    outputs = [(await call()).unwrap().output for call in rivals.values()]
    assert [outputs[0]["sum9"], outputs[1]["sum9"], outputs[2], outputs[3]["sum9"]] == [2, STEPS, STEPS, 2]
    report(f"One of {STEPS} steps", await race({"executor": by_hand, **rivals}, 0.15), STEPS)


async def paths(runtime):
    toolfs = ToolFS(runtime)
    for number in range(MOUNTS):
        toolfs.mount("rag", f"/toolfs/many/{number}")
    rivals = {
        "executor": lambda: runtime.executor.execute("rag.search", {"query": "AI agents", "top_k": 3}),
        "read": lambda: toolfs.read("/toolfs/rag/search?text=agents&top_k=3"),
        "read, escaped": lambda: toolfs.read("/toolfs/rag/search?text=AI%20agents&top_k=3"),
    }
    assert (await rivals["read, escaped"]())["result"] == 12
    report(f"A call, among {MOUNTS:,} mounts", await race(rivals, 0.15))
    started = time.perf_counter()
    for number in range(MOUNTS):
        toolfs.resolve(f"/toolfs/many/{number}/search")
    figure("The first lookup of a path", (time.perf_counter() - started) / MOUNTS, "s")


async def main():
    async with Runtime() as runtime:
        runtime.registry.register(add)
        runtime.registry.add_pack(Pack("rag"), [search])
        await steps(runtime)
        await paths(runtime)


asyncio.run(main())
