import pytest

from skillyard.providers import Toolbox


@pytest.fixture
def toolbox_with(start, tmp_path):
    async def toolbox_with(*skills, **settings):
        return Toolbox(await start(*skills, **{"state_dir": tmp_path / "state", **settings}))

    return toolbox_with
