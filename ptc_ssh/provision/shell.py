"""The conversation with `receive.sh`, on one channel."""

import asyncio
import os
import re
import secrets
from collections import deque
from contextlib import suppress
from importlib import resources
from typing import IO

from ptc_ssh.errors import BootstrapError, LinkLostError
from ptc_ssh.provision.catalogue import PROGRAMS, Progress, failure
from ptc_ssh.transport.base import Channel, Transport
from ptc_ssh.transport.programs import printable

_CHUNK = 1024 * 1024
_IN_FLIGHT = 8 * _CHUNK  # The script reports after at most 2 MiB, so this has to be more.
_MAX_LINE = 8192
_MAX_REPORTS = 1024
_PATIENCE_S = 300


class Shell:
    """Takes the script's reports from among whatever else a login prints."""

    _channel: Channel

    def __init__(self, transport: Transport, name: str) -> None:
        self._transport = transport
        self._name = name
        self._marker = secrets.token_hex(8)
        self._report = re.compile(rb"%s (\w+) ?(.*)\n" % self._marker.encode())
        self._reports: deque[tuple[bytes, bytes]] = deque(maxlen=_MAX_REPORTS)
        self._changed = asyncio.Event()
        self._closed = asyncio.Event()
        self._stdout = self._stderr = b""
        self._status: int | None = None

    async def open(self, force: bool) -> None:
        script = (resources.files(__package__) / "receive.sh").read_text()
        settings = f"marker={self._marker} name={self._name} executable={PROGRAMS[self._name].executable}"
        # The blank lines are for a start-up file that asks a question.
        stdin = "\n" * 8 + f"{{\n{settings} force={'yes' * force}\n{script}\nexit\n}}\n"
        self._channel = await self._transport.open("exec sh", stdin.encode(), self)

    async def expect(self, *words: str, patience_s: float = _PATIENCE_S) -> tuple[str, str]:
        """The next report, as one of `words` and the rest of its line."""
        host = self._transport.name
        try:
            async with asyncio.timeout(patience_s):
                while not (self._reports or self._closed.is_set()):
                    self._changed.clear()
                    await self._changed.wait()
        except TimeoutError:
            self._transport.drop()
            raise BootstrapError(f"The shell on {host} said nothing for {patience_s:g} s.") from None
        if not self._reports and self._status is None:
            raise LinkLostError(f"The connection to {host} was lost while provisioning {self._name}. Try again.")
        if not self._reports:
            said = printable(self._stderr or self._stdout)[-400:] or "nothing"
            raise BootstrapError(f"The shell on {host} ended with status {self._status}. It said: {said}")
        word, rest = map(os.fsdecode, self._reports.popleft())
        if word not in words:
            raise failure(f"{self._name} was not installed on {host}: {printable(rest)[-400:]}")
        return word, rest

    async def send(self, archive: IO[bytes], sha256: str, progress: Progress) -> None:
        size, received = archive.seek(0, os.SEEK_END), 0
        archive.seek(0)
        self._channel.write(f"{size} {sha256}\n".encode())
        while received < size:
            progress("Sending", received, size)
            while archive.tell() < min(size, received + _IN_FLIGHT):
                self._channel.write(archive.read(_CHUNK))
            _, count = await self.expect("received")
            if not re.fullmatch("[0-9]{1,18}", count) or not received < int(count) <= archive.tell():
                raise failure(f"{self._transport.name} miscounted the bytes that it received.")
            received = int(count)

    async def finish(self) -> None:
        """Wait for the script to end, since a server may allow one channel at a time."""
        with suppress(TimeoutError):  # A login's background job can hold the channel open.
            await asyncio.wait_for(self._closed.wait(), 1)

    def close(self) -> None:
        self._channel.close()

    def stdout_received(self, data: bytes) -> None:
        self._stdout += data
        end = 0
        for report in self._report.finditer(self._stdout):
            self._reports.append((report[1], report[2][:_MAX_LINE]))
            end = report.end()
        self._stdout = self._stdout[end:][-_MAX_LINE:]
        self._changed.set()

    def stderr_received(self, data: bytes) -> None:
        self._stderr = (self._stderr + data)[-_MAX_LINE:]

    def channel_closed(self, exit_status: int | None) -> None:
        self._status = exit_status
        self._closed.set()
        self._changed.set()
