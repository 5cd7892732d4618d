"""The `Transport` protocol, on both SSH clients."""

import asyncio
import hashlib
import logging
import random
import shutil
import socket
import subprocess

import asyncssh
import pytest

from ptc_ssh.errors import AuthenticationError, ConnectError, UnreachableError
from ptc_ssh.transport import no_prompts
from tests.support.channels import Output, run, run_on, transport_to
from tests.support.host import Host
from tests.support.relay import Relay
from tests.support.waiting import eventually

pytestmark = pytest.mark.once


async def echoes(channel, output, data=b"ping"):
    output.stdout.clear()
    channel.write(data)
    await eventually(lambda: output.stdout == data)


async def test_bytes_pass_unchanged_under_an_interactive_config(lab, client):
    config = lab.config("RemoteCommand tmux new -A", "RequestTTY force", "SessionType none", "StdinNull yes")
    data = b"\n~." + bytes(range(256))
    async with transport_to(lab.alias, ssh_config=config, transport=client) as transport:
        output = await run(transport, f"head -c {len(data)}; echo oops >&2; exit 3", data)
    assert (output.stdout, output.status.result()) == (data, 3)
    assert output.stderr.endswith(b"oops\n")


async def test_asyncsshs_fullest_log_holds_nothing_of_what_a_channel_carries(lab, caplog):
    caplog.set_level(logging.DEBUG, "asyncssh")
    asyncssh.set_debug_level(3)
    try:
        async with transport_to(lab.alias, ssh_config=lab.config(), transport="asyncssh") as transport:
            output = await run(transport, "head -c 64", b"q" * 64)
    finally:
        asyncssh.set_debug_level(1)
    assert output.stdout == b"q" * 64
    assert "MSG_KEXINIT" in caplog.text and "q" * 16 not in caplog.text


async def test_input_beyond_the_window_arrives_before_the_transport_closes(lab, client):
    data = random.Random(0).randbytes(7 << 20)
    result = lab.host.new_workspace() / "sum"
    async with transport_to(lab.alias, ssh_config=lab.config("RekeyLimit 1M"), transport=client) as transport:
        channel = await transport.open(f"sha256sum > {result}", data[: 3 << 20], output := Output())
        channel.write(data[3 << 20 :])
        channel.close()
        channel.write(b"too late, and harmless")
        await output.status
    assert result.read_text().split()[0] == hashlib.sha256(data).hexdigest()


async def test_channels_share_one_login_until_it_is_dropped(lab, client):
    with Relay(lab.host.port) as relay:
        config = lab.config(f"Port {relay.port}")
        async with transport_to(lab.alias, ssh_config=config, transport=client) as transport:
            outputs = [Output() for _ in range(3)]
            channels = await asyncio.gather(*(transport.open("cat", b"", output) for output in outputs))
            for channel, output in zip(channels, outputs, strict=True):
                await echoes(channel, output)
            assert relay.connections == 1

            transport.drop()
            assert [await output.status for output in outputs] == [None] * 3
            await transport.open("cat", b"", output := Output())
            relay.cut()
            assert await output.status is None
            assert (await run(transport, "echo ok")).stdout == b"ok\n"
            assert relay.connections == 3


async def test_a_refused_extra_channel_is_harmless(client):
    with Host(sshd_config=["MaxSessions 1", "KexAlgorithms curve25519-sha256"]) as host:
        async with transport_to(host.alias, ssh_config=host.ssh_config, transport=client) as transport:
            channel = await transport.open("cat", b"", output := Output())
            with pytest.raises(ConnectError, match="MaxSessions") as caught:
                await transport.open("cat", b"", refused := Output())
            assert not isinstance(caught.value, UnreachableError)
            await echoes(channel, output)
            channel.close()
            for _ in range(3):
                assert (await run(transport, "echo ok")).stdout == b"ok\n"
        assert not refused.status.done()


async def test_a_redial_rereads_credentials(lab, client):
    key = lab.key()
    config = lab.config(f"IdentityFile {key}")
    async with transport_to(lab.alias, no_prompts, ssh_config=config, transport=client) as transport:
        lab.certificate(key)
        await run(transport, "true")
        lab.certificate(key, "-2h:-1h")
        transport.drop()
        with pytest.raises(AuthenticationError):
            await run(transport, "true")
        lab.certificate(key)
        assert (await run(transport, "echo ok")).stdout == b"ok\n"


@pytest.mark.full
async def test_closing_is_bounded_on_a_silent_link(lab, client):
    with Relay(lab.host.port) as relay:
        async with transport_to(lab.alias, ssh_config=lab.config(f"Port {relay.port}"), transport=client) as transport:
            await transport.open("cat", b"", output := Output())
            relay.swallow()
        assert await output.status is None


async def test_cancelling_a_login_hangs_up(lab, client):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.setblocking(False)
        loop = asyncio.get_running_loop()
        config = lab.config(f"Port {silent.getsockname()[1]}")
        opening = asyncio.create_task(run_on(lab.alias, ssh_config=config, transport=client))
        with (await loop.sock_accept(silent))[0] as caller:
            assert (await loop.sock_recv(caller, 1024)).startswith(b"SSH-2.0")
            opening.cancel()
            await asyncio.wait([opening])
            assert await loop.sock_recv(caller, 1024) == b""


async def test_only_our_own_config_forwards_the_agent(lab, client):
    lab.setenv("SSH_AUTH_SOCK", str(lab.agent(lab.key())))
    lab.setenv("LAB_SENT", "sent")
    config = lab.config("ForwardAgent yes", "ForwardX11 yes", 'SetEnv LAB_SET="a b"', "SendEnv LAB_SE*")
    command = 'echo "$SSH_AUTH_SOCK$DISPLAY,$LAB_SET,$LAB_SENT"'
    assert await run_on(lab.alias, command, ssh_config=config, transport=client) == ",a b,sent\n"
    assert "ED25519" in await run_on(lab.alias, "ssh-add -l", ssh_config=config, transport=client, forward_agent=True)


@pytest.mark.parametrize("holder", ["testhost", "gate"])
async def test_a_live_control_master_is_used_and_left_running(lab, holder):
    key = lab.key(authorized=True)
    jump = [f"Host {lab.alias}", "ProxyJump gate", f"IdentityFile {lab.host.identity}"] if holder == "gate" else []
    config = lab.config(*jump, f"Host {holder}", f"IdentityFile {key}", f"ControlPath {lab.folder}/%%%n")
    master = lab.enter_context(subprocess.Popen(["ssh", "-qMN", "-F", config, holder], stdin=subprocess.DEVNULL))
    lab.callback(master.terminate)
    await eventually((lab.folder / f"%{holder}").exists)
    shutil.copy(lab.key(), key)  # no new login can work

    async with transport_to(lab.alias, no_prompts, ssh_config=config) as transport:
        for _ in range(2):
            assert (await run(transport, "echo ok")).stdout == b"ok\n"
            transport.drop()
    assert transport.client == "openssh" and master.poll() is None

    master.kill()  # which leaves its socket behind
    master.wait()
    with pytest.raises(AuthenticationError, match="Keys offered"):
        await run_on(lab.alias, prompt=no_prompts, ssh_config=config)


@pytest.mark.full
async def test_a_master_whose_network_has_gone_is_passed_over(lab):
    with Relay(lab.host.port) as relay:
        config = lab.config(f"Port {relay.port}", f"ControlPath {lab.folder}/master")
        master = lab.enter_context(subprocess.Popen(["ssh", "-qMN", "-F", config, "x"], stdin=subprocess.DEVNULL))
        lab.callback(master.terminate)
        await eventually((lab.folder / "master").exists)
        async with transport_to(lab.alias, ssh_config=config, heartbeat_s=0.5) as transport:
            await transport.open("cat", b"", output := Output())
            relay.swallow()
            relay.restore()
            transport.drop()
            assert await output.status is None
            assert (await run(transport, "echo ok")).stdout == b"ok\n"
