"""Run what an SSH client asks for as a local process, as sshd would."""

import asyncio
import os
import signal
from contextlib import suppress

import asyncssh

_INHERITED = ("HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TMPDIR", "USER")
_CHUNK = 256 * 1024


class Commands:
    """When its session goes, a command sees the end of its input and runs on, until `stop`."""

    def __init__(self) -> None:
        self._running: dict[asyncio.Task[None], asyncio.subprocess.Process] = {}

    async def run(self, session: asyncssh.SSHServerProcess[bytes]) -> None:
        if session.command is None:
            session.stderr.write(b"This server only runs commands.\n")
            session.exit(1)
            return
        process = await asyncio.create_subprocess_shell(
            session.command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env={name: os.environ[name] for name in _INHERITED if name in os.environ},
            cwd=os.path.expanduser("~"),
            start_new_session=True,
            limit=_CHUNK,
        )
        task = asyncio.create_task(_attend(session, process))
        self._running[task] = process
        task.add_done_callback(self._running.pop)

    async def stop(self) -> None:
        """End what still runs, first giving it a moment to end by itself."""
        for patience_s, number in ((0.5, signal.SIGTERM), (3, signal.SIGKILL)):
            if self._running:
                await asyncio.wait(self._running, timeout=patience_s)
            for process in self._running.values():
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, number)
        if self._running:
            await asyncio.wait(self._running, timeout=1)
        # What is left waits on pipes that a detached process holds.
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)


async def _attend(session: asyncssh.SSHServerProcess[bytes], process: asyncio.subprocess.Process) -> None:
    assert process.stdin and process.stdout and process.stderr
    async with asyncio.TaskGroup() as group:
        feeding = group.create_task(_feed(session.stdin, process.stdin))
        await asyncio.gather(_relay(process.stdout, session.stdout), _relay(process.stderr, session.stderr))
        status = await process.wait()
        feeding.cancel()
    session.exit(status if status >= 0 else 128 - status)


async def _feed(source: asyncssh.SSHReader[bytes], stdin: asyncio.StreamWriter) -> None:
    try:
        with suppress(OSError, asyncssh.Error):
            while data := await source.read(_CHUNK):
                stdin.write(data)
                await stdin.drain()
    finally:
        stdin.close()


async def _relay(source: asyncio.StreamReader, sink: asyncssh.SSHWriter[bytes]) -> None:
    while data := await source.read(_CHUNK):
        with suppress(OSError, asyncssh.Error):
            sink.write(data)
            await sink.drain()
