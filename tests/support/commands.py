"""Shorthand for tests that run commands."""

import psutil

from ptc_ssh.services.process_types import SpawnSpec

# Ignores SIGTERM, and leaves a child that does too, one in a session of its own, and an orphan without an environment.
STUBBORN_TREE = """
trap '' TERM
sleep {mark} &
setsid sleep {mark} &
(env -i setsid sleep {mark} &)
echo ready
wait
"""


def sh(script):
    return ["bash", "-c", script]


def spec(script, **fields):
    defaults = {"cwd": ".", "stdin": "ignore", "stdout": "pipe", "stderr": "ignore", "grace_ms": 200}
    return SpawnSpec(**{"argv": sh(script), **defaults, **fields})


async def read_all(stream):
    return b"".join([chunk async for chunk in stream])


async def read_until(stream, wanted):
    seen = b""
    while wanted not in seen:
        seen += await stream.receive()
    return seen


async def value_of(session, name, /, **arguments):
    reply = await session.call(name, arguments)
    assert not reply.is_error, reply.text
    return reply.value


async def error_of(session, name, /, **arguments):
    reply = await session.call(name, arguments)
    assert reply.is_error, reply.text
    return reply.error


def sleepers(mark):
    """The `sleep MARK` processes on the machine. Pids differ inside a sandbox, so tests count these instead."""
    psutil.process_iter.cache_clear()  # Pids come round in a long run, and an entry would stand for an earlier process.
    return [process for process in psutil.process_iter(["cmdline"]) if process.info["cmdline"] == ["sleep", mark]]
