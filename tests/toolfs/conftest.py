import runpy
from pathlib import Path
from typing import Any

import pytest

from skillyard import Context, Pack, skill
from skillyard.toolfs import ToolFS

ANALYTICS = Path(__file__).parents[2] / "examples/analytics-skill/analytics.py"


async def search(
    query: str, context: Context, top_k: int = 5, tags: list[str] | None = None, exact: bool = False
):
    context.log(f"searching for {query}")
    return {"query": query, "top_k": top_k, "tags": tags, "exact": exact}


async def shout(text: str):
    return text.upper()


@skill(permissions=["admin"])
async def wipe():
    return "wiped"


async def echo(value: Any = None):
    return value


@pytest.fixture
async def runtime(start):
    runtime = await start(echo, user_permissions={"root": ["admin"]})
    rag = Pack("rag-skill", "1.0.0", mount_path="/toolfs/rag", default_skill="search")
    runtime.registry.add_pack(rag, [search, shout, wipe])
    runpy.run_path(str(ANALYTICS))["inject"](runtime.registry)
    return runtime


@pytest.fixture
def toolfs(runtime):
    return ToolFS(runtime)
