from contextlib import ExitStack

import pytest
from conformance.harness import Host
from conformance.modes import MODES
from conformance.runners import RUNNERS


@pytest.fixture(params=MODES, ids=lambda mode: mode.name)
def mode(request):
    return request.param


@pytest.fixture(scope="session")
def shared_host():
    """One host for each mode, started when it is first wanted."""
    hosts = {}

    def shared_host(mode):
        if mode not in hosts or hosts[mode].keeper.poll() is not None:
            hosts[mode] = stack.enter_context(Host(mode))
            assert hosts[mode].open() == {}
        hosts[mode].reset_files()
        return hosts[mode]

    with ExitStack() as stack:
        yield shared_host


@pytest.fixture
def host(shared_host, mode, request):
    """After each test, the runner that it used must still answer a good call."""
    failures = request.session.testsfailed
    yield (host := shared_host(mode))
    if request.session.testsfailed > failures:
        host.end(host.runaways())
    if runner := request.node.callspec.params.get("runner"):
        assert host.value(runner, "echo", value="still here") == "still here"


@pytest.fixture(params={mode.user: mode for mode in MODES}.values(), ids=lambda mode: f"uid{mode.user}")
def each_users_host(shared_host, request):
    """For controls, to which only the user makes a difference."""
    return shared_host(request.param)


@pytest.fixture
def any_host(shared_host):
    """For what depends on no mode."""
    yield (host := shared_host(MODES[-1]))
    host.end(host.runaways())


@pytest.fixture
def own_host():
    """Starts hosts that the test may configure, count or kill."""
    with ExitStack() as stack:
        yield lambda mode, runners=RUNNERS: stack.enter_context(Host(mode, runners))
