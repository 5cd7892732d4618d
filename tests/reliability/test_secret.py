"""Only the client can join a link, and only the helper can answer it."""

import asyncio
import os
import socket
from contextlib import suppress
from pathlib import Path

import pytest

import ptc_ssh
from ptc_ssh.errors import LinkLostError
from remote_bootstrap.attach import SOCKET_NAME
from remote_bootstrap.wire import handshake
from tests.support.commands import sleepers, value_of
from tests.support.network import full, helper_of, work_of
from tests.support.waiting import eventually


def rejoiner_of(backend):
    return backend.link._connection.rejoiner


def memory_holds(process, needle):
    with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{process.pid}/maps").read_text().splitlines():
            span, rights = line.split()[:2]
            start, end = (int(address, 16) for address in span.split("-"))
            if rights.startswith("rw") and needle in os.pread(memory.fileno(), end - start, start):
                return True
    return False


@pytest.mark.root
@pytest.mark.once
@pytest.mark.parametrize("sandbox", ["bubblewrap", *full("landlock")])
async def test_the_secret_is_in_the_helpers_memory_and_nowhere_else_on_the_host(dial, host, relay, mark, sandbox):
    backend = (await dial(sandbox={"backend": sandbox})).backend
    secret = rejoiner_of(backend).secret
    relay.cut()
    async with ptc_ssh.Session(backend) as session:
        await value_of(session, "terminal_open")
        job = await backend.subprocess.jobs.start(["sleep", mark])
        program = asyncio.create_task(session.run_code(f"import subprocess\nsubprocess.run(['sleep', '{mark}'])"))
        await eventually(lambda: len(sleepers(mark)) == 2)

        holders, public = [], [host.sshd.log.read_bytes()]
        for process in work_of(host):
            with suppress(OSError):  # It has ended.
                public += [Path(f"/proc/{process.pid}/{name}").read_bytes() for name in ("cmdline", "environ")]
                holders += [process] * memory_holds(process, secret)
        public += [path.read_bytes() for path in host.home.rglob("*") if path.is_file()]

        await backend.subprocess.jobs.kill(job.id)
        program.cancel()
        await asyncio.wait([program])
    assert holders == [helper_of(backend)]
    assert not any(form in data for data in public for form in (secret, secret.hex().encode(), repr(secret).encode()))


TRESPASS = """
import os, socket
def tried(action):
    try:
        action()
        return True
    except OSError:
        return False
def join():
    os.chdir(folder)
    caller, (ours, theirs) = socket.socket(socket.AF_UNIX), socket.socketpair()
    caller.connect("link")
    socket.send_fds(caller, [b"\\x7f" * 16 + bytes(33)], [theirs.fileno()] * 2)
    theirs.close()
    if not ours.recv(1):
        raise ConnectionRefusedError
ways = {"join": join, "remove": lambda: os.unlink(folder + "/link"), "move": lambda: os.rename(folder, folder + "x")}
print([way for way in ways if tried(ways[way])])
"""


@pytest.mark.both_sandboxes
async def test_a_confined_process_can_neither_join_nor_replace_the_socket(backend):
    events = []
    backend.on_connection(events.append)
    done = await backend.subprocess.run(["python3", "-c", f"folder = {backend.link.host.state!r}{TRESPASS}"])
    assert (done.stdout.text, done.stderr.text, events) == ("[]\n", "", [])


def knock(backend, request, descriptors=2):
    """What the helper answers to a caller that reaches its socket."""
    folder = os.open(backend.link.host.state, os.O_PATH)
    ours, theirs = socket.socketpair()
    with socket.socket(socket.AF_UNIX) as caller, ours:
        with theirs:
            caller.connect(f"/proc/self/fd/{folder}/{SOCKET_NAME}")
            os.close(folder)
            socket.send_fds(caller, [request], [theirs.fileno()] * descriptors)
            caller.shutdown(socket.SHUT_WR)
        return ours.recv(4096)


@pytest.mark.once
async def test_a_caller_without_the_secret_or_with_a_used_proof_gets_nothing(dial, relay, monkeypatch):
    overheard, make = [], handshake.make_request
    monkeypatch.setattr(handshake, "make_request", lambda *facts: overheard.append(make(*facts)) or overheard[-1])
    watched = await dial()
    backend = watched.backend
    relay.cut()
    await watched.reaches("resumed")
    connection = backend.link._connection
    lane = await connection.rejoiner.attach(extra=True)
    connection._lanes.append(lane)
    fresh = make(connection.rejoiner.secret, 99, 0, True)

    for request in (*overheard, make(bytes(32), 99, 0, False), fresh[:-1], b"x"):
        assert knock(backend, request) == b""
    assert knock(backend, fresh, descriptors=1) == b""
    assert await backend.fs.exists(".") and watched.states == ["reconnecting", "resumed"]
    assert knock(backend, fresh), "the same knock works with a good proof"
    relay.cut()


@pytest.mark.once
async def test_a_process_that_takes_the_helpers_socket_is_not_given_the_channel(dial, relay, host):
    watched = await dial(lease_s=1, busy_lease_s=1)
    backend = watched.backend
    command = asyncio.create_task(backend.subprocess.run(["sleep", "600"]))
    await backend.fs.exists(".")
    folder = os.open(backend.link.host.state, os.O_PATH)
    with socket.socket(socket.AF_UNIX) as impostor:
        os.unlink(SOCKET_NAME, dir_fd=folder)
        impostor.bind(f"/proc/self/fd/{folder}/{SOCKET_NAME}")
        os.chmod(SOCKET_NAME, 0o777, dir_fd=folder)
        os.close(folder)
        impostor.listen()
        relay.cut()
        with pytest.raises(LinkLostError):
            await command
        with impostor.accept()[0] as caller:
            assert socket.recv_fds(caller, 100, 2)[:2] == (b"", [])
