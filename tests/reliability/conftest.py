import pytest

from tests.support.network import Watched
from tests.support.relay import Relay

ROUTES = {
    "asyncssh": {"transport": "asyncssh"},
    "openssh": {"transport": "openssh"},
    "via": {"transport": "asyncssh", "via": ["env"]},
}


@pytest.fixture
def relay(host):
    with Relay(host.port) as relay:
        yield relay


@pytest.fixture(params=ROUTES)
def route(request):
    """The config fields of each way in which a link resumes."""
    return ROUTES[request.param]


@pytest.fixture
def dial(host, relay, connect):
    """Connects through the relay. Tests that use it are marked `once`, since `local` has no network to break."""

    async def dial(**fields):
        return Watched(await connect(ssh_config=relay.ssh_config(host), **fields))

    return dial
