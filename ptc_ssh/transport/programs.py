"""The programs that a login runs on this machine: `ssh` and proxy commands."""

import asyncio
import os
import re
import signal
from asyncio.subprocess import PIPE
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Self, cast

_KEPT_STDERR = 4096
# Ctrl-C at the terminal must not cut the link before the host has been told to clean up. A new session would do that
# too, but a proxy may need the terminal.
_IGNORING_INTERRUPTS = ("/bin/sh", "-c", 'trap "" INT; exec "$@"', "sh")


def printable(text: bytes | str) -> str:
    """A peer's or a program's words on one line, with nothing that a terminal would act on."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())


async def run_program(argv: Sequence[str]) -> tuple[int, bytes, bytes]:
    """Exit status, stdout and stderr. Cancelling ends the program."""
    output, errors = bytearray(), bytearray()
    program = await Program.start(argv, os.environ, on_stdout=output.extend, on_stderr=errors.extend)
    try:
        program.end_input()
        return await asyncio.shield(program.ended), bytes(output), bytes(errors)
    except asyncio.CancelledError:
        await program.stop()
        raise


class Program(asyncio.SubprocessProtocol):
    """A child process. It keeps the end of its stderr, to explain a failure.

    asyncio's own ways to end a child reap one that has just exited, and its watcher then warns, so they are avoided.
    """

    def __init__(self, on_stdout: Callable[[bytes], None] | None, on_stderr: Callable[[bytes], None] | None) -> None:
        self.stderr = b""
        self.ended: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        """Its exit status, once its output has been delivered."""
        self._on_stdout = on_stdout
        self._on_stderr = on_stderr
        self._late: asyncio.TimerHandle | None = None

    @classmethod
    async def start(
        cls,
        argv: Sequence[str],
        env: Mapping[str, str],
        *,
        stdio: int = PIPE,
        on_stdout: Callable[[bytes], None] | None = None,
        on_stderr: Callable[[bytes], None] | None = None,
    ) -> Self:
        loop, program = asyncio.get_running_loop(), cls(on_stdout, on_stderr)
        starting = loop.create_task(
            loop.subprocess_exec(lambda: program, *_IGNORING_INTERRUPTS, *argv, stdin=stdio, stdout=stdio, env=env)
        )
        try:
            await asyncio.shield(starting)
        except asyncio.CancelledError:
            await starting
            await program.stop()
            raise
        return program

    def write(self, data: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(data)

    def end_input(self) -> None:
        self._stdin.close()

    def terminate(self) -> None:
        self._signal(signal.SIGTERM)

    async def stop(self, patience_s: float = 0) -> None:
        """Wait `patience_s` for it to exit, then make it."""
        try:
            if patience_s:
                await asyncio.wait([self.ended], timeout=patience_s)
            self.terminate()
            await asyncio.wait([self.ended], timeout=1)
        finally:
            self._signal(signal.SIGKILL)
        await asyncio.wait([self.ended], timeout=1)

    def _signal(self, number: int) -> None:
        if self._process.get_returncode() is None:
            with suppress(ProcessLookupError):
                os.kill(self._process.get_pid(), number)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        data = cast(bytes, data)
        if fd == 2:
            self.stderr = (self.stderr + data)[-_KEPT_STDERR:]
        if callback := self._on_stderr if fd == 2 else self._on_stdout:
            callback(data)

    def process_exited(self) -> None:
        # Something that it started may keep the pipes open.
        self._late = asyncio.get_running_loop().call_later(0.25, self._process.close)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._late:
            self._late.cancel()
        self._process.close()
        self.ended.set_result(cast(int, self._process.get_returncode()))
