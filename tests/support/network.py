"""A backend behind a relay that the test breaks, and a view of its processes on the host."""

import secrets
from contextlib import suppress

import psutil
import pytest

from tests.support import leaks
from tests.support.waiting import eventually

# Commands for a test to pace: one says that it has begun, and goes on once the test has made the file `go`.
WAIT_FOR_GO = "echo x >> count; until [ -e go ]; do sleep 0.02; done"


def take_down(relay):
    """Until `relay.restore`."""
    relay.refuse()
    relay.cut()


def silence(relay):
    """Open connections are not told, and new ones fail until `relay.restore`."""
    relay.swallow()
    relay.refuse()


def full(*cases):
    """These cases of a test run only under `--full`."""
    return [pytest.param(*case if isinstance(case, tuple) else [case], marks=pytest.mark.full) for case in cases]


class Watched:
    """A backend with the connection events that it has had since it connected."""

    def __init__(self, backend):
        self.backend = backend
        self.events = []
        backend.on_connection(self.events.append)

    @property
    def states(self):
        return [event.state for event in self.events]

    async def reaches(self, state, times=1):
        await eventually(lambda: self.states.count(state) >= times)


def new_mark():
    """A duration for `sleep` that no other process has."""
    return f"300.{secrets.randbelow(10**9)}"


def helper_of(backend):
    return psutil.Process(backend.link.host.pid)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def work_of(host, name=None):
    """The account's processes, apart from sshd's own. With `name`, only those so named."""
    found = []
    for process in leaks.processes_of(host):
        with suppress(psutil.Error):
            if not (its_name := process.name()).startswith("sshd") and name in (None, its_name):
                found.append(process)
    return found


async def nothing_runs_on(host):
    await eventually(lambda: not work_of(host))


def helper_folders(host):
    return list(host.home.glob(".local/state/ptc-ssh/*/run-*"))
