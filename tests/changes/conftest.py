import pytest
from changes.trees import install_packs


@pytest.fixture
def begin(start, skills_folder, tmp_path):
    """Starts a runtime with the tests' packs. Its `sh` runs a command as a script."""
    install_packs(skills_folder)

    async def begin(**settings):
        runtime = await start(**{"skill_paths": [skills_folder], "state_dir": tmp_path / "state", **settings})

        def sh(command, user=None, **options):
            return runtime.executor.execute("do.sh", {"args": [command]}, user, **options)

        runtime.sh = sh
        return runtime

    return begin


@pytest.fixture
async def runtime(begin):
    return await begin()
