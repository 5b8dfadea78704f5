"""A pack that a Python program injects, at /toolfs/analytics. Try it: python analytics.py"""

import asyncio
import statistics
from collections import defaultdict
from typing import Any, Literal

from skillyard import Pack, Runtime, SkillRegistry, SkillValidationError, skill, skill_param
from skillyard.toolfs import ToolFS

PACK = Pack(
    "analytics-skill",
    version="2.1.0",
    description="Summaries, trends and grouped totals.",
    mount_path="/toolfs/analytics",
    default_skill="summarize",
)
MEASURES = {"sum": sum, "mean": statistics.fmean, "min": min, "max": max, "count": len}


@skill(read_only=True, idempotent=True)
@skill_param("values", minItems=1)
def summarize(values: list[float]) -> dict[str, float | None]:
    """Give the centre and spread of some numbers.

    Args:
        values: The numbers.
    """
    return {
        "count": len(values),
        "mean": statistics.fmean(values),
        "median": statistics.median(values),
        "stdev": statistics.stdev(values) if len(values) > 1 else None,
        "min": min(values),
        "max": max(values),
    }


@skill(read_only=True, idempotent=True)
@skill_param("values", minItems=2)
def trend(values: list[float]) -> dict[str, float]:
    """Fit a straight line to a series, and predict its next value.

    Args:
        values: Evenly spaced readings, oldest first.
    """
    slope, start = statistics.linear_regression(range(len(values)), values)
    return {"slope": slope, "next": start + slope * len(values)}


@skill(read_only=True, idempotent=True)
def group(
    rows: list[dict[str, Any]],
    by: str,
    field: str,
    measure: Literal["sum", "mean", "min", "max", "count"] = "sum",
) -> dict[str, float]:
    """Measure one field for each group of rows.

    Args:
        rows: Records with the same keys.
        by: The key whose values form the groups.
        field: The key that holds the numbers.
        measure: What to work out for each group.
    """
    groups = defaultdict(list)
    for number, row in enumerate(rows):
        if by not in row or type(row.get(field)) not in (int, float):
            raise SkillValidationError(f"Row {number} needs the key {by!r}, and a number under {field!r}.")
        groups[str(row[by])].append(row[field])
    return {name: MEASURES[measure](numbers) for name, numbers in groups.items()}


def inject(registry: SkillRegistry) -> None:
    registry.add_pack(PACK, [summarize, trend, group])


async def main() -> None:
    async with Runtime() as runtime:
        inject(runtime.registry)
        toolfs = ToolFS(runtime)
        print(toolfs.skills())
        print(await toolfs.read("/toolfs/analytics/trend?values=10,12,14"))


if __name__ == "__main__":
    asyncio.run(main())
