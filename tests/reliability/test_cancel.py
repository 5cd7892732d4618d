"""Each operation is cancelled at each of its waits, and at growing delays, which finds the host at each phase."""

import asyncio
import itertools
import random
import types

import anyio
import pytest

import ptc_ssh
from tests.support.commands import read_all, sh, sleepers, spec, value_of
from tests.support.files import build, snapshot
from tests.support.network import full, helper_folders, nothing_runs_on, take_down
from tests.support.waiting import eventually

pytestmark = pytest.mark.once

OLD, NEW = b"old\n", random.Random(0).randbytes(1_500_000)
TREE = {"a": NEW, "sub/b": b"b"}


class Operations:
    """Each ends by itself. `mark` names a process that must go when the operation is cancelled."""

    def __init__(self, session, workspace, local, mark):
        self._session, self._workspace, self._local, self._mark = session, workspace, local, mark
        self._backend, self._fs = session.backend, session.backend.fs
        self._lingering = f"sleep {mark} & sleep 0.02; kill -9 $!; wait"
        build(local, {f"tree/{name}": data for name, data in TREE.items()})

    async def stat(self):
        await self._fs.stat("file")

    async def read(self):
        assert await self._fs.read_bytes("tree/a") == NEW

    async def write(self):
        await self._fs.write_bytes("file", NEW)

    async def edit(self):
        await self._fs.edit("file", "old", "new")

    async def copy(self):
        await self._fs.copy("tree/a", "file")

    async def upload(self):
        await self._fs.upload(self._local / "tree/a", "file")

    async def download(self):
        await self._fs.download("tree/a", self._local / "file")

    async def search(self):
        assert len(await self._fs.grep("old")) >= 1

    async def run(self):
        await self._backend.subprocess.run(sh(self._lingering), input=b"unread")

    async def spawn(self):
        async with self._backend.subprocess.spawn(spec(f"sleep {self._mark} >&- & echo hi")) as process:
            assert await read_all(process.stdout) == b"hi\n"
            await process.wait()

    async def terminal(self):
        async with self._backend.subprocess.spawn_terminal(sh(f"echo hi; sleep {self._mark}")) as terminal:
            await terminal.output.receive()

    async def program(self):
        code = f"await tools.bash(command={self._lingering!r})\nreturn await tools.read(file_path='file')"
        assert (await self._session.run_code(code)).error is None

    async def tools(self):
        calls = [("read", {"file_path": "file"}), ("bash", {"command": self._lingering}), ("glob", {"pattern": "*"})]
        assert not any(reply.is_error for reply in await self._session.call_many(calls))

    async def forward(self):
        async with self._backend.forward_port(1):
            await anyio.lowlevel.checkpoint()

    def reset(self):
        for folder in (self._workspace, self._local):
            (folder / "file").write_bytes(OLD)

    async def left_nothing(self, phase):
        connection = self._backend.link._connection
        await eventually(lambda: not connection.calls and not connection.endpoint.streams)
        assert not sleepers(self._mark), phase
        for folder in (self._workspace, self._local):
            found = snapshot(folder)
            assert found.pop("file") in (OLD, NEW, b"new\n")
            assert sorted(found) == ["tree", "tree/a", "tree/sub", "tree/sub/b"]
        assert await self._fs.exists("file")


NAMES = "stat read write edit copy upload download search run spawn terminal program tools forward"


@types.coroutine
def at_wait(number, action, work):
    """Runs `work`, and calls `action` as it begins its wait of that number."""
    steps = work.__await__()
    resume = steps.__next__
    for count in itertools.count():
        try:
            waited_for = resume()
        except StopIteration:
            return
        if count == number:
            action()
        try:
            yield waited_for
            resume = steps.__next__
        except BaseException as error:
            resume = lambda error=error: steps.throw(error)  # noqa: E731


async def was_cancelled(work, style, phase, before=lambda: None):
    """`phase` is the number of a wait, or a delay in seconds. False if the work was over before that."""
    scope, fired = anyio.CancelScope(), []

    def cancel():
        fired.append(before())
        task.cancel() if style == "asyncio" else scope.cancel()

    async def run():
        with scope:
            await at_wait(phase if isinstance(phase, int) else -1, cancel, work())

    task = asyncio.create_task(run())
    if isinstance(phase, float) and not (await asyncio.wait([task], timeout=phase))[0]:
        cancel()
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()
    return bool(fired)


async def sweep(attempt, first_delay_s=0.0003):
    """How many attempts were cancelled."""
    count = 0
    for phases in (itertools.count(), (first_delay_s * 1.8**power for power in itertools.count())):
        for phase in phases:
            if not await attempt(phase):
                break
            count += 1
    return count


@pytest.fixture
async def operations(dial, host, workspace, tmp_path, mark):
    build(workspace, {"file": OLD, **{f"tree/{name}": data for name, data in TREE.items()}})
    host.chown(workspace)
    async with ptc_ssh.Session((await dial(grace_ms=100)).backend) as session:
        operations = Operations(session, workspace, tmp_path, mark)
        operations.link = session.backend.link
        yield operations


@pytest.mark.parametrize("style", ["asyncio", *full("anyio")])
@pytest.mark.parametrize("name", NAMES.split())
async def test_a_cancelled_operation_leaves_nothing_and_the_next_works(operations, name, style):
    async def attempt(phase):
        operations.reset()
        cancelled = await was_cancelled(getattr(operations, name), style, phase)
        await operations.left_nothing(phase)
        return cancelled

    assert await sweep(attempt)


@pytest.mark.full
@pytest.mark.parametrize("name", NAMES.split())
async def test_a_cancel_during_an_outage_returns_and_takes_effect_on_resuming(operations, relay, name):
    async def attempt(phase):
        operations.reset()
        cancelled = await was_cancelled(getattr(operations, name), "asyncio", phase, lambda: take_down(relay))
        relay.restore()
        await operations.link.start()
        await operations.left_nothing(phase)
        return cancelled

    assert await sweep(attempt, 0.002)


@pytest.mark.parametrize(
    ("route", "style"),
    full(("asyncssh", "asyncio"), ("asyncssh", "anyio"), ("openssh", "asyncio"), ("via", "asyncio")),
    indirect=["route"],
)
async def test_a_cancelled_connect_or_close_leaves_no_helper(connect, backend_fields, route, host, style):
    async def use():
        async with ptc_ssh.connect(**backend_fields | route) as backend, ptc_ssh.Session(backend) as session:
            await value_of(session, "bash", command="sleep 600 >&- 2>&- &")

    async def attempt(phase):
        cancelled = await was_cancelled(use, style, phase)
        await nothing_runs_on(host)
        assert not helper_folders(host)
        return cancelled

    assert await sweep(attempt, 0.01)
