import gc
import logging
import shutil

import pytest

from tests.support.network import Watched, helper_folders, new_mark
from tests.support.relay import Relay

ROUTES = {
    "asyncssh": {"transport": "asyncssh"},
    "openssh": {"transport": "openssh"},
    "via": {"transport": "asyncssh", "via": ["env"]},
}


@pytest.fixture(autouse=True)
def _nothing_is_logged(caplog):
    """A fault shows as an event or an error, never as a warning on the user's terminal."""
    yield
    gc.collect(1)
    said = [record for phase in ("call", "teardown") for record in caplog.get_records(phase)]
    assert not [record.getMessage() for record in said if record.levelno >= logging.WARNING]


@pytest.fixture(autouse=True)
def _no_earlier_folders(host):
    """Helpers that other tests killed left their folders, which the product sweeps only after a minute."""
    for folder in helper_folders(host):
        shutil.rmtree(folder)


@pytest.fixture
def mark():
    return new_mark()


@pytest.fixture
def relay(host, workspace):
    """It closes before `workspace` looks for processes, since a silenced connection keeps its sshd."""
    with Relay(host.port) as relay:
        yield relay


@pytest.fixture
def route(request):
    """The config fields of a way in which a link resumes. Tests choose among them with `indirect`."""
    return ROUTES[request.param]


@pytest.fixture
def dial(host, relay, connect):
    """Connects through the relay. Tests that use it are marked `once`, since `local` has no network to break."""

    async def dial(**fields):
        return Watched(await connect(ssh_config=relay.ssh_config(host), **fields))

    return dial
