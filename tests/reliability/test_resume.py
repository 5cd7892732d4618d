"""A link that breaks and comes back within the lease."""

import asyncio
import itertools
import random
from functools import partial

import pytest

import ptc_ssh
from ptc_ssh.errors import UnreachableError
from tests.support.commands import read_all, read_until, sh, spec
from tests.support.network import WAIT_FOR_GO, full, helper_folders, nothing_runs_on, silence, take_down, work_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.once

MIB = 1024 * 1024
DATA = random.Random(0).randbytes(12 * MIB)
FAULTS = ["reset", "silence", "sshd restart"]
QUICK = [("asyncssh", "reset"), ("asyncssh", "silence"), ("openssh", "sshd restart"), ("via", "reset")]


@pytest.fixture
def fault(request, relay, host):
    """What starts the outage, and what ends it."""
    if request.param == "sshd restart":
        yield host.stop, host.start
        host.restart()
    else:
        yield partial(silence if request.param == "silence" else take_down, relay), relay.restore


@pytest.mark.parametrize(
    ("route", "fault"),
    [
        *QUICK,
        *full(*(case for case in itertools.product(("asyncssh", "openssh", "via"), FAULTS) if case not in QUICK)),
    ],
    indirect=True,
)
async def test_every_kind_of_work_carries_on_and_runs_once(dial, route, fault, workspace):
    watched = await dial(**route, heartbeat_s=0.2)
    backend, (begin, end) = watched.backend, fault
    registry, asked, outage = ptc_ssh.ToolRegistry(), [], asyncio.Event()
    (workspace / "down").write_bytes(DATA)

    @registry.tool
    async def answer() -> int:
        """Answers during the outage."""
        asked.append(True)
        await outage.wait()
        return 42

    async def halves():
        yield DATA[: 6 * MIB]
        await outage.wait()
        yield DATA[6 * MIB :]

    async with (
        ptc_ssh.Session(backend, registry) as session,
        backend.subprocess.spawn_terminal(sh("read line; echo got $line")) as terminal,
        backend.fs.read_stream("down") as download,
        asyncio.TaskGroup() as tasks,
    ):
        command = tasks.create_task(backend.subprocess.run(sh(f"echo before; {WAIT_FOR_GO}; echo after; exit 3")))
        program = tasks.create_task(session.run_code("print('before')\nreturn await tools.answer()"))
        tasks.create_task(backend.fs.write_stream("up", halves()))
        first = await anext(download)
        await eventually(lambda: asked and (workspace / "count").exists())

        begin()
        outage.set()
        (workspace / "go").touch()
        await terminal.write("typed\r")
        await eventually(lambda: not backend.link.connected)
        late = tasks.create_task(backend.subprocess.run(sh("echo late >> count")))
        end()

        assert first + await read_all(download) == DATA
        await read_until(terminal.output, b"got typed")

    assert (command.result().exit_code, command.result().stdout.text) == (3, "before\nafter\n")
    assert (program.result().value, program.result().logs, asked) == (42, ["before"], [True])
    assert late.result().exit_code == 0 and (workspace / "count").read_text() == "x\nlate\n"
    assert (workspace / "up").read_bytes() == DATA
    assert watched.states[:2] == ["reconnecting", "resumed"] and "lost" not in watched.states


async def test_a_quiet_command_outlasts_the_heartbeat_and_the_lease(dial):
    watched = await dial(lease_s=1.6, busy_lease_s=1.6)
    assert (await watched.backend.subprocess.run(["sleep", "1.9"])).exit_code == 0
    assert watched.events == []


async def until_steady(measure):
    """The value at which `measure` stops moving."""
    before = None
    while before != (before := measure()):
        await asyncio.sleep(0.15)
    return before


async def test_an_outage_holds_producers_back_on_both_sides(dial, relay, host, workspace):
    backend, total, counts = (await dial()).backend, 64 * MIB, {"pulled": 0, "read": 0}

    async def chunks():
        while counts["pulled"] < total:
            counts["pulled"] += MIB
            yield DATA[:MIB]

    async def count(stream):
        async for chunk in stream:
            counts["read"] += len(chunk)

    producer = spec(f"echo ready; {WAIT_FOR_GO}; exec head -c {total} /dev/zero")
    async with (
        backend.subprocess.spawn(producer) as process,
        backend.subprocess.spawn(spec("wc -c", stdin="pipe")) as consumer,
        asyncio.TaskGroup() as tasks,
    ):

        async def feed():
            async for chunk in chunks():
                await consumer.stdin.send(chunk)
            await consumer.stdin.aclose()

        await read_until(process.stdout, b"ready\n")
        take_down(relay)
        (workspace / "go").touch()
        tasks.create_task(count(process.stdout))
        tasks.create_task(feed())
        [head] = await eventually(lambda: [one for one in work_of(host) if one.name() == "head"])
        held = await until_steady(lambda: (counts["pulled"], head.io_counters().write_chars))
        assert max(held) < 12 * MIB
        relay.restore()
        assert int(await read_all(consumer.stdout)) == total
    assert counts["read"] == total


@pytest.mark.parametrize("route", ["asyncssh", *full("openssh", "via")], indirect=True)
async def test_an_operation_that_cannot_be_sent_says_so_and_never_runs(dial, route, relay, workspace):
    watched = await dial(**route, connect_timeout_s=1.5)
    take_down(relay)
    await watched.reaches("reconnecting")
    with pytest.raises(UnreachableError, match=r"testhost.*did not run"):
        await watched.backend.subprocess.run(["touch", "ran"])
    relay.restore()
    await watched.reaches("resumed")
    assert await watched.backend.fs.list_dir() == []


async def test_noise_inside_a_frame_damages_nothing(connect, host, workspace):
    noisy = host.etc / "noisy-python"
    noisy.write_text('#!/bin/sh\n/usr/bin/python3 "$@" | { stdbuf -o0 head -c 1000000; echo noise; cat; }\n')
    noisy.chmod(0o755)
    (workspace / "down").write_bytes(DATA)
    backend, events = await connect(python=str(noisy)), []
    backend.on_connection(events.append)
    assert await backend.fs.read_bytes("down") == DATA
    assert "middle of a frame" in events[0].detail and events[-1].state == "resumed"


async def test_a_redial_that_lands_on_another_machine_tries_again(dial, relay):
    watched = await dial()
    rejoiner = watched.backend.link._connection.rejoiner
    right, rejoiner.host = rejoiner.host, rejoiner.host.model_copy(update={"hostname": "login2"})
    relay.cut()
    await eventually(lambda: "another machine" in rejoiner.trouble)
    rejoiner.host = right
    await watched.reaches("resumed")


@pytest.mark.full
@pytest.mark.parametrize(("file", "complaint"), [("authorized_keys", "refused"), ("known_hosts", "key")])
async def test_a_redial_that_is_refused_is_not_hammered(dial, relay, host, file, complaint):
    watched, path = await dial(connect_timeout_s=1.5), getattr(host, file)
    content, logins = path.read_text(), relay.connections
    try:
        path.write_text("")
        relay.cut()
        await watched.reaches("reconnecting")
        with pytest.raises(UnreachableError, match=f"did not run.*{complaint}"):
            await watched.backend.fs.stat(".")
        assert relay.connections - logins <= 2
    finally:
        path.write_text(content)
    assert await watched.backend.fs.exists(".") and watched.states == ["reconnecting", "resumed"]


@pytest.mark.parametrize("noticed", [True, False], ids=["noticed", "unnoticed"])
@pytest.mark.parametrize("route", ["asyncssh", *full("openssh", "via")], indirect=True)
async def test_closing_after_a_drop_cleans_up_without_waiting_for_the_lease(dial, route, relay, host, noticed):
    watched = await dial(**route)
    await watched.backend.subprocess.run(sh("sleep 600 >&- 2>&- &"))
    take_down(relay)
    if noticed:
        await watched.reaches("reconnecting")
    relay.restore()
    await watched.backend.aclose()
    await nothing_runs_on(host)
    assert not helper_folders(host)


async def test_a_close_does_not_wait_out_the_grace_for_an_idle_terminal(connect):
    async with ptc_ssh.Session(await connect(grace_ms=600_000)) as session:  # far past the limit on a test
        assert not (await session.call("terminal_open", {})).is_error


async def test_a_helper_that_lets_go_of_its_channel_is_not_taken_for_gone(dial, relay, host):
    watched = await dial()
    relay.cut()
    await watched.reaches("resumed")
    connection = watched.backend.link._connection
    connection._lanes[0].write(connection.endpoint.marker + bytes(64))  # a damaged frame, ahead of the goodbye
    await watched.backend.aclose()
    await nothing_runs_on(host)
