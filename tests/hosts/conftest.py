import pytest

from tests.support import leaks
from tests.support.containers import container
from tests.support.host import Host
from tests.support.logins import empty_home


@pytest.fixture(scope="session")
def _strict_host():
    with Host(sshd_config=["MaxSessions 1", "Subsystem none", "DisableForwarding yes"]) as host:
        yield host


@pytest.fixture
def site(_strict_host):
    """A host with an empty home that allows one channel, no SFTP and no forwarding. No process may be left on it."""
    host = _strict_host
    before = set(leaks.processes_of(host))
    yield host
    left = leaks.end(leaks.settle(lambda: set(leaks.processes_of(host)) - before))
    empty_home(host)
    assert not left, f"processes were left behind: {left}"


@pytest.fixture(scope="session")
def python_container(tmp_path_factory):
    with container("python", tmp_path_factory.mktemp("container")) as started:
        yield started


@pytest.fixture
def bare_container(tmp_path):
    with container("bare", tmp_path) as started:
        yield started
