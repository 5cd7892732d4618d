"""A run while its link is down."""

import asyncio
import os
import signal

import pytest

from ptc_ssh.runtime.types import Binding
from tests.support.programs import OnHost, open_programs
from tests.support.relay import Relay
from tests.support.waiting import eventually

pytestmark = pytest.mark.once


@pytest.fixture
def relay(host):
    with Relay(host.port) as relay:
        yield relay


@pytest.fixture
async def open_relayed(relay, connect, host):
    return lambda **fields: open_programs(connect, "python", ssh_config=str(relay.ssh_config(host)), **fields)


async def take_down(relay, link):
    relay.refuse()
    relay.cut()
    await eventually(lambda: not link.connected)


async def test_the_deadline_holds_while_the_link_is_down_or_silent(relay, open_relayed):
    programs = await open_relayed(grace_ms=100, heartbeat_s=60)
    link = programs.backend.link
    await programs.still_work()

    programs.functions["drop"] = lambda _: take_down(relay, link)
    result = await programs.failure("timeout", "print('before')\nawait lab.drop()\nwhile True: pass", timeout_ms=700)
    assert result.logs == ["before"] and not link.connected
    await programs.failure("timeout", "return 1", timeout_ms=100)
    relay.restore()
    await programs.still_work()

    programs.functions["drop"] = lambda _: relay.swallow()
    await programs.failure("timeout", "await lab.drop()", timeout_ms=500)
    relay.restore()
    relay.cut()
    await programs.still_work()


@pytest.mark.full
async def test_calls_carry_on_after_an_outage_longer_than_the_connect_timeout(relay, open_relayed):
    programs = await open_relayed(connect_timeout_s=2)
    link = programs.backend.link

    class AfterTheDrop(OnHost):
        async def serve(self, call):
            await take_down(relay, link)
            asyncio.get_running_loop().call_later(2.2, relay.restore)
            return await super().serve(call)

    bindings = [Binding("host", {"run": None}, dispatcher=AfterTheDrop())]
    assert await programs.value("return [await host.run(['helper.host.ping', {}])]", bindings=bindings) == [None]


async def test_a_lost_helper_is_a_worker_exit(connect):
    programs = await open_programs(connect, "python")
    running = asyncio.create_task(programs.failure("worker-exit", "print('before')\nawait lab.hang()"))
    await programs.hanging.wait()
    os.kill(programs.backend.link.host.pid, signal.SIGKILL)
    assert "unknown" in (await running).error.message
    await programs.still_work()


async def test_a_success_whose_end_is_not_confirmed_is_a_worker_exit(connect):
    programs = await open_programs(connect, "python")
    helper = programs.backend.link.host.pid
    done_but_staying = """
        import os, time
        frames = [b'{"type":"log","text":"now"}', b'{"type":"done","value":1}']
        os.write(7, b"".join(len(frame).to_bytes(4, "big") + frame for frame in frames))
        time.sleep(60)
    """
    result = await programs.failure("worker-exit", done_but_staying, on_log=lambda _: os.kill(helper, signal.SIGKILL))
    assert "did not confirm" in result.error.message
