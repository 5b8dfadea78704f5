import textwrap

import pytest

from skillyard import SkillsConfig
from skillyard.fastskill import FastSkillService


@pytest.fixture
async def service(workspace):
    """A service with no catalogue."""
    async with FastSkillService(SkillsConfig(workspace=workspace)) as service:
        yield service


@pytest.fixture
def services(service):
    return service.execution_service


@pytest.fixture
def register(service, workspace):
    """Writes tools.py into the workspace, and registers it as `mine`."""

    def register(source, **definition):
        (workspace / "tools.py").write_text(textwrap.dedent(source))
        return service.register_skill({"id": "mine", "skill_file": "tools.py", **definition})

    return register
