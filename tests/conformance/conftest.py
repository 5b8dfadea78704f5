import os
from collections import defaultdict
from contextlib import ExitStack

import pytest
from conformance.harness import Host
from conformance.modes import MODES
from conformance.runners import FUNCTION_RUNNERS, RUNNERS


def pytest_collection_modifyitems(items):
    """Each case runs in every mode and through every runner, but the function runners take turns.

    They share one confinement, and all the combinations take minutes. SKILLYARD_TEST_ALL=1 keeps them.
    """
    if os.environ.get("SKILLYARD_TEST_ALL"):
        return
    by_case = defaultdict(list)
    for item in items:
        params = dict(item.callspec.params) if hasattr(item, "callspec") else {}
        if "mode" in params and (runner := params.pop("runner", None)) in FUNCTION_RUNNERS:
            mode = params.pop("mode")
            by_case[item.path, item.originalname, repr(params)].append((item, mode, runner.name))
    spare = set()
    for turn, combinations in enumerate(by_case.values()):
        modes, runners = (list(dict.fromkeys(each[part] for each in combinations)) for part in (1, 2))
        count = max(len(modes), len(runners))
        kept = {(modes[step % len(modes)], runners[(step + turn) % len(runners)]) for step in range(count)}
        spare |= {item for item, mode, runner in combinations if (mode, runner) not in kept}
    items[:] = [item for item in items if item not in spare]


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
