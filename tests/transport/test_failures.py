"""Each way to fail gives its own error, on one line, with the remedy."""

import asyncio
import select
import socket
import subprocess

import pytest

from ptc_ssh.errors import (
    AuthenticationError,
    ChangedHostKeyError,
    ConfigError,
    ConnectError,
    UnknownHostKeyError,
    UnreachableError,
)
from ptc_ssh.transport import no_prompts
from tests.support.channels import run_on
from tests.support.ssh_cases import ACCEPTED, REFUSED
from tests.support.sshd import free_port

pytestmark = pytest.mark.once


async def failure(lab, kind, *lines, **fields):
    with pytest.raises(kind) as caught:
        await run_on(lab.alias, prompt=no_prompts, **{"ssh_config": lab.config(*lines), **fields})
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("case", "kind", "words"),
    [
        ("refused_key", AuthenticationError, ["Keys offered: /", "authorized_keys", "SSH_AUTH_SOCK", "IdentityAgent"]),
        ("locked_key", AuthenticationError, ["is locked", "ssh-add /"]),
        ("key_that_others_can_read", AuthenticationError, ["chmod 600 /"]),
        ("expired_certificate", AuthenticationError, ["-cert.pub expired at"]),
        ("changed", ChangedHostKeyError, ["has changed", ":1", "ssh-keygen -f", "-R testhost"]),
        ("revoked", ChangedHostKeyError, ["is revoked at", ":2"]),
        ("certificate_for_another_name", UnknownHostKeyError, ["principal mismatch"]),
        ("jump_with_an_unknown_key", UnknownHostKeyError, ["host key of gate"]),
        ("misspelt_keyword", ConfigError, ["line 1", "stricthostkeycheking"]),
        ("no_shared_cipher", ConnectError, ["no matching cipher"]),
    ],
)
async def test_the_message_names_cause_and_remedy(lab, case, kind, words):
    message = await failure(lab, kind, *REFUSED[case](lab))
    assert [word for word in words if word not in message] == [], message


@pytest.mark.parametrize(
    ("case", "kind"),
    [("refused_key", AuthenticationError), ("unknown", UnknownHostKeyError), ("changed", ChangedHostKeyError)],
)
async def test_openssh_failures_get_the_same_classes(lab, case, kind):
    assert "ssh said" in await failure(lab, kind, "LogLevel QUIET", *REFUSED[case](lab), transport="openssh")


async def test_an_unknown_key_shows_its_fingerprint_and_a_command_that_trusts_it(lab):
    known = lab.known()
    message = await failure(lab, UnknownHostKeyError, known)
    listing = subprocess.check_output(["ssh-keygen", "-lf", f"{lab.host.host_key_file}.pub"], text=True)
    assert listing.split()[1] in message
    subprocess.run(message.partition("trust it: ")[2], shell=True, check=True)
    assert await run_on(lab.alias, ssh_config=lab.config(known)) == "ok\n"


async def test_accept_new_records_the_key_and_no_warns(lab, client, caplog):
    known = lab.known()
    await run_on(lab.alias, ssh_config=lab.config("StrictHostKeyChecking accept-new", known), transport=client)
    assert "added" in caplog.text
    assert await run_on(lab.alias, ssh_config=lab.config(known), transport=client) == "ok\n"

    await run_on(lab.alias, ssh_config=lab.config(*ACCEPTED["changed_under_no"](lab)), transport=client)
    assert "has changed" in caplog.text.lower()


async def test_a_crowded_agent_suggests_identities_only(lab):
    agent = lab.agent(*(lab.key() for _ in range(7)))
    assert "IdentitiesOnly yes" in await failure(lab, AuthenticationError, f"IdentityAgent {agent}")


async def test_a_closed_port_and_a_silent_one(lab, client):
    assert "Connection refused" in await failure(lab, UnreachableError, f"Port {free_port()}", transport=client)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = f"Port {silent.getsockname()[1]}"
        message = await failure(lab, UnreachableError, port, transport=client, connect_timeout_s=0.3)
    assert "testhost did not answer within 0.3 s" in message


async def test_a_server_that_hangs_up_at_once(lab):
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0) as server:
        port = f"Port {server.sockets[0].getsockname()[1]}"
        assert "Cannot reach testhost" in await failure(lab, UnreachableError, port, transport="asyncssh")


@pytest.mark.parametrize(
    ("setting", "need"),
    [("BindInterface lo", "BindInterface"), ("KexAlgorithms sntrup761x25519-sha512@openssh.com", "the algorithms")],
)
async def test_a_setting_that_asyncssh_cannot_honour_is_refused_before_any_traffic(lab, setting, need):
    with socket.create_server(("127.0.0.1", 0)) as server:
        lines = f"Port {server.getsockname()[1]}", setting
        message = await failure(lab, ConnectError, *lines, transport="asyncssh")
        assert f"needs {need}" in message and "only OpenSSH has" in message
        assert select.select([server], [], [], 0)[0] == []


async def test_failures_on_the_way(lab):
    proxy = "ProxyCommand sh -c 'echo your token has expired >&2'"
    assert "your token has expired" in await failure(lab, UnreachableError, proxy)
    await failure(lab, UnreachableError, "ProxyCommand sleep 30", connect_timeout_s=0.3)
    behind = [f"Host {lab.alias}", "ProxyJump gate", f"Port {free_port()}"]
    assert "from its jump host" in await failure(lab, UnreachableError, *behind)
    assert "form a loop" in await failure(lab, ConfigError, "ProxyJump gate", "Host gate", "HostName localhost")


async def test_settings_that_cannot_be_used(lab):
    command = "KnownHostsCommand /bin/true"
    assert "needs KnownHostsCommand" in await failure(lab, ConnectError, command, transport="asyncssh")
    marked = str(lab.file("\ufeffHost *\n"))
    for _ in ("with ssh", "without"):
        assert "absent" in await failure(lab, ConfigError, ssh_config=f"{lab.folder}/absent")
        assert "byte order mark" in await failure(lab, ConfigError, ssh_config=marked)
        if _ == "with ssh":
            lab.hide_ssh()
    assert "none on PATH" in await failure(lab, ConfigError, transport="openssh")
