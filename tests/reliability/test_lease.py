"""A link that does not come back, and a helper that dies."""

import asyncio
import os
import signal
import time

import pytest

import ptc_ssh
from ptc_ssh.errors import LinkLostError
from tests.support.commands import STUBBORN_TREE, sh, sleepers, value_of
from tests.support.network import (
    WAIT_FOR_GO,
    full,
    helper_folders,
    helper_of,
    is_gone,
    nothing_runs_on,
    silence,
    take_down,
    work_of,
)
from tests.support.relay import Relay
from tests.support.waiting import eventually

pytestmark = pytest.mark.once

SHORT = {"lease_s": 1.2, "busy_lease_s": 1.2, "grace_ms": 100}


async def start_work(session, mark):
    """A command with a stubborn tree, a program, a job and a terminal. Gives the two that are pending."""
    tree = "echo x >> count\n" + STUBBORN_TREE.format(mark=mark)
    command = asyncio.create_task(session.backend.subprocess.run(sh(tree)))
    program = asyncio.create_task(session.run_code(f"import subprocess\nsubprocess.run(['sleep', '{mark}'])"))
    await value_of(session, "bash", command=f"sleep {mark}", run_in_background=True)
    terminal = await value_of(session, "terminal_open")
    await value_of(session, "terminal_send", sessionId=terminal["sessionId"], text=f"sleep {mark}", timeoutMs=1)
    await eventually(lambda: len(sleepers(mark)) == 6)
    return command, program


async def outcomes_are_unknown(command, program):
    with pytest.raises(LinkLostError, match=r"testhost.*outcome is unknown"):
        await command
    assert "unknown" in (await program).error.message


async def starts_afresh(session, workspace):
    result = await session.run_code("return (await tools.bash(command='cat count'))['stdout']['text']")
    assert result.value == "x\n" == (workspace / "count").read_text(), result
    assert await value_of(session, "terminal_list") == []


@pytest.mark.parametrize(
    ("route", "fault"),
    [
        ("asyncssh", "silence"),
        *full(("via", "reset"), ("asyncssh", "reset"), ("openssh", "reset"), ("openssh", "silence")),
        *full(("via", "silence"), ("asyncssh", "silence, redials too")),
    ],
    indirect=["route"],
)
async def test_past_the_lease_all_work_ends_and_the_next_starts_afresh(
    dial, route, relay, host, workspace, mark, fault
):
    watched = await dial(**route, **SHORT, connect_timeout_s=5)
    async with ptc_ssh.Session(watched.backend) as session:
        pending = await start_work(session, mark)
        {"reset": take_down, "silence": silence, "silence, redials too": Relay.swallow}[fault](relay)
        await outcomes_are_unknown(*pending)
        await nothing_runs_on(host)
        assert not helper_folders(host)
        relay.restore()
        await starts_afresh(session, workspace)
    assert watched.states[-2:] == ["lost", "connected"]


@pytest.mark.parametrize("route", ["asyncssh", *full("via")], indirect=True)
async def test_running_work_earns_the_longer_lease_and_so_does_its_result(dial, route, relay, workspace):
    watched = await dial(**route, lease_s=0.8)
    command = asyncio.create_task(watched.backend.subprocess.run(sh(f"{WAIT_FOR_GO}; echo done")))
    await eventually(lambda: watched.backend.link._connection._busy)
    take_down(relay)
    (workspace / "go").touch()
    await asyncio.sleep(1.4)
    relay.restore()
    assert (await command).stdout.text == "done\n" and "lost" not in watched.states


@pytest.mark.parametrize("route", ["asyncssh", *full("openssh", "via")], indirect=True)
async def test_a_client_that_slept_through_the_lease_starts_afresh_with_no_error(dial, route):
    watched = await dial(**route, lease_s=0.8)
    helper = helper_of(watched.backend)
    for _ in range(3000):  # The event loop stands still, as it does in a suspended process.
        if not is_gone(helper):
            time.sleep(0.01)
    assert (await watched.backend.subprocess.run(["echo", "hi"])).stdout.text == "hi\n"
    assert watched.states[-2:] == ["lost", "connected"]


@pytest.mark.full
async def test_deadlines_hold_on_the_host_while_the_client_is_away(dial, relay, mark):
    backend = (await dial(grace_ms=100)).backend
    async with ptc_ssh.Session(backend) as session:
        await session.run_code("pass")
        code = f"import subprocess\nsubprocess.run(['sleep', '{mark}'])"
        program = asyncio.create_task(session.run_code(code, timeout_ms=1500))
        command = asyncio.create_task(backend.subprocess.run(["sleep", mark], timeout_ms=1500))
        await eventually(lambda: len(sleepers(mark)) == 2)
        take_down(relay)
        await eventually(lambda: not sleepers(mark))
        relay.restore()
        assert (await program).error.kind == "timeout" and (await command).timed_out


KILLS = {
    "bubblewrap": ({}, signal.SIGKILL),
    "landlock": ({"sandbox": {"backend": "landlock"}}, signal.SIGKILL),
    "unconfined": ({"sandbox": "danger-full-access"}, signal.SIGKILL),
    "openssh": ({"transport": "openssh"}, signal.SIGKILL),
    "behind via": ({"via": ["env"]}, signal.SIGKILL),
    "in front of via": ({"via": ["env"]}, signal.SIGKILL),
    "asked to end": ({}, signal.SIGTERM),
}


@pytest.mark.parametrize("case", [*list(KILLS)[:2], *full(*list(KILLS)[2:])])
async def test_a_killed_helper_takes_its_work_with_it(dial, host, workspace, mark, case):
    fields, number = KILLS[case]
    watched = await dial(**fields, grace_ms=100)
    async with ptc_ssh.Session(watched.backend) as session:
        pending, helper = await start_work(session, mark), helper_of(watched.backend)
        if case == "in front of via":
            namesakes = work_of(host, helper.name())
            helper = [parent for parent in helper.parents() if parent in namesakes][-1]
        helper.send_signal(number)
        await outcomes_are_unknown(*pending)
        await eventually(lambda: len(work_of(host)) <= 2 * (case == "behind via"))  # the first helper and its shell
        await starts_afresh(session, workspace)


async def test_what_a_killed_helper_left_on_disk_is_cleared_by_a_later_one(connect, host):
    helper_of(first := await connect()).kill()
    await first.aclose()
    for folder in (left := helper_folders(host)):
        os.utime(folder, (0, 0))
    await connect()
    assert left and await eventually(lambda: not set(left) & set(helper_folders(host)))


EXAMPLES = {"command": "touch ran", "code": "open('ran', 'w')", "signal": "SIGINT"}


async def test_with_the_host_gone_every_tool_fails_and_nothing_runs_here(dial, host, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    watched = await dial(lease_s=0.5)
    async with ptc_ssh.Session(watched.backend) as session:
        host.stop()
        try:
            await watched.reaches("lost")
            tools = session.tool_definitions(format="anthropic")
            for tool in tools:
                arguments = {name: EXAMPLES.get(name, name) for name in tool["input_schema"].get("required", ())}
                reply = await session.call(tool["name"], arguments)
                assert reply.is_error and "testhost" in reply.text, (tool["name"], reply.text)
        finally:
            host.start()
    assert len(tools) > 10 and not list(tmp_path.iterdir())
