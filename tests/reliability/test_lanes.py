"""The extra channels of a long upload on a long path."""

import asyncio
import random

import pytest

from tests.support.host import Host
from tests.support.network import Watched, full, helper_of, work_of
from tests.support.relay import Relay
from tests.support.waiting import eventually

pytestmark = pytest.mark.once

BLOCK = random.Random(0).randbytes(8 * 1024 * 1024)


@pytest.fixture
def relay(host, workspace):
    with Relay(host.port, rtt_ms=20) as relay:
        yield relay


class Upload:
    """Goes on until the test has seen what it wants to."""

    def __init__(self, backend):
        self._blocks, self._stopped = 0, False
        self._task = asyncio.create_task(backend.fs.write_stream("up", self._chunks()))

    async def arrives_whole(self, workspace):
        self._stopped = True
        await self._task
        with (workspace / "up").open("rb") as file:
            assert [block == BLOCK for block in iter(lambda: file.read(len(BLOCK)), b"")] == [True] * self._blocks
        (workspace / "up").unlink()

    async def _chunks(self):
        while not self._stopped or self._blocks < 2:
            self._blocks += 1
            yield BLOCK


def lane_processes(backend, host):
    """What each later login runs."""
    helper = helper_of(backend)
    ours = {helper, *helper.children(recursive=True)}
    return [process for process in work_of(host, helper.name()) if process not in ours]


def lanes_of(backend):
    return len(backend.link._connection._lanes)


@pytest.mark.parametrize("route", ["asyncssh", *full("openssh")], indirect=True)
async def test_lanes_come_for_an_upload_and_go_after_it(dial, route, host, workspace):
    watched = await dial(**route, heartbeat_s=0.5)
    upload = Upload(watched.backend)
    await eventually(lambda: lanes_of(watched.backend) == 6)
    await upload.arrives_whole(workspace)
    await eventually(lambda: not lane_processes(watched.backend, host))
    assert await watched.backend.fs.list_dir() == [] and watched.events == []


@pytest.mark.parametrize(
    ("route", "loss"),
    [("asyncssh", "one lane"), *full(("asyncssh", "all"), ("openssh", "one lane"), ("openssh", "all"))],
    indirect=["route"],
)
async def test_losing_a_lane_is_an_ordinary_resume(dial, route, relay, host, workspace, loss):
    watched = await dial(**route)
    upload = Upload(watched.backend)
    await eventually(lambda: lanes_of(watched.backend) == 6)
    relay.cut() if loss == "all" else lane_processes(watched.backend, host)[0].kill()
    await watched.reaches("resumed")
    await eventually(lambda: lanes_of(watched.backend) == 6)
    await upload.arrives_whole(workspace)
    assert watched.states == ["reconnecting", "resumed"]


@pytest.mark.parametrize(
    ("route", "sessions"), [("asyncssh", 1), *full(("openssh", 1), ("asyncssh", 2), ("openssh", 2))], indirect=["route"]
)
async def test_a_server_that_allows_few_sessions_uploads_and_resumes(connect, route, sessions):
    with Host(sshd_config=[f"MaxSessions {sessions}"]) as host, Relay(host.port, rtt_ms=20) as relay:
        workspace = host.new_workspace()
        backend = await connect(**route, ssh_config=relay.ssh_config(host), workspace=str(workspace))
        watched, upload, connection = Watched(backend), Upload(backend), backend.link._connection
        await eventually(lambda: connection._joining and all(task.done() for task in connection._joining))
        assert lanes_of(backend) == sessions and watched.events == []
        relay.cut() if sessions == 1 else lane_processes(backend, host)[0].kill()
        await upload.arrives_whole(workspace)
        assert watched.states == ["reconnecting", "resumed"] and relay.connections <= 2
        await backend.aclose()


async def test_a_lane_that_closes_unused_leaves_the_link_up(dial, host):
    watched = await dial()
    lane = await watched.backend.link._connection.rejoiner.attach(extra=True)
    lane.close()
    await eventually(lambda: not lane_processes(watched.backend, host))
    assert await watched.backend.fs.list_dir() == [] and watched.events == []
