"""One command, run by one `ssh` process."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from ptc_ssh.transport.base import Receiver
from ptc_ssh.transport.login import log
from ptc_ssh.transport.openssh.failures import explain
from ptc_ssh.transport.programs import Program, printable

_SSH_FAILED = 255


class Session:
    """A transport's `Channel`."""

    program: Program

    def __init__(self, receiver: Receiver) -> None:
        self.released = False
        self._receiver = receiver
        self._started: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._early_stderr = b""
        self._running = False

    async def start(self, host: str, ssh: Sequence[str], env: Mapping[str, str], command: str, stdin: bytes) -> None:
        # ssh does not say when it has logged in, so the host does, with a newline.
        self.program = await Program.start(
            [*ssh, f"echo; {command}"], env, on_stdout=self._stdout_received, on_stderr=self._stderr_received
        )
        self.program.write(stdin)
        try:
            outcomes: list[asyncio.Future[Any]] = [self._started, self.program.ended]
            await asyncio.wait(outcomes, return_when=asyncio.FIRST_COMPLETED)
        except BaseException:
            self.released = True
            await self.program.stop()
            raise
        if not self._running:
            if self.program.ended.result() == _SSH_FAILED:
                raise explain(host, self.program.stderr)
            self._begin()  # a forced command or a shell such as nologin has run instead
        self.program.ended.add_done_callback(self._ended)

    def write(self, data: bytes) -> None:
        self.program.write(data)

    def close(self) -> None:
        self.released = True
        self.program.end_input()

    def _begin(self) -> None:
        self._running = True
        self._started.set_result(None)
        if self._early_stderr:
            self._receiver.stderr_received(self._early_stderr)
        if b"WARNING: " in self._early_stderr or b"Permanently added" in self._early_stderr:
            log.warning("ssh said: %s", printable(self._early_stderr.replace(b"@@", b"")))

    def _stdout_received(self, data: bytes) -> None:
        if self.released:
            return
        if not self._running:
            self._begin()
            data = data.removeprefix(b"\n")
        if data:
            self._receiver.stdout_received(data)

    def _stderr_received(self, data: bytes) -> None:
        if not self._running:
            self._early_stderr = (self._early_stderr + data)[-65536:]
        elif not self.released:
            self._receiver.stderr_received(data)

    def _ended(self, ended: asyncio.Future[int]) -> None:
        status = ended.result()
        self._receiver.channel_closed(status if 0 <= status < _SSH_FAILED else None)
