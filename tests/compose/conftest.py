from typing import Any

import pytest

from skillyard import Context, SkillExecutionError


@pytest.fixture
def ran():
    """The names of the test's skills, as they are called."""
    return []


@pytest.fixture
def skills(ran):
    async def echo(value: Any = "unset"):
        ran.append("echo")
        return value

    async def add(a: int, b: int = 1):
        ran.append("add")
        return a + b

    async def find(query: str):
        ran.append("find")
        return {"hits": [{"title": query.upper()}], "count": 1}

    async def shout(text: str, dry_run: bool = False):
        ran.append("shout")
        return f"{text}!"

    async def fail():
        ran.append("fail")
        raise SkillExecutionError("The line is busy.", retryable=True)

    async def whoami(context: Context):
        return [context.user_id, context.session_id]

    return [echo, add, find, shout, fail, whoami]


@pytest.fixture
async def runtime(start, skills):
    return await start(*skills, max_retries=0)
