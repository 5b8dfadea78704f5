import pytest
import pytest_asyncio
from catalog.chat import Chat
from catalog.sites import running_site, web_runtime


@pytest.fixture(scope="module")
def chat():
    with running_site() as site:
        yield Chat(site)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def _writer(tmp_path_factory):
    async with web_runtime(tmp_path_factory.mktemp("writing"), model_endpoint={}) as skills:
        yield skills


@pytest.fixture
def endpoint(_writer, chat):
    """The `model_endpoint` of `writer`, which a test may change."""
    settings = _writer.runtime.config.builtin_settings["model_endpoint"]
    settings.clear()
    settings.update(chat.settings, piece_bytes=1000)
    return settings


@pytest.fixture
def writer(_writer, endpoint):
    """The module's runtime, with `chat` as its language model."""
    return _writer
