"""The client of `floor_side.py`. It uses our SSH transport, which is faster than bare asyncssh, and nothing above it."""

import asyncio
import json
import shlex
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

from benchmarks import floor_side
from benchmarks.harness import PYTHON
from ptc_ssh.transport import create_transport


class Floor:
    """Call it with a request, and await the end of the answer."""

    def __init__(self):
        self.channel = self._answered = None
        self._is_program = False
        self._tail = b""

    async def __call__(self, request):
        self._answered, self._tail = asyncio.get_running_loop().create_future(), b""
        self._is_program = request.startswith(b"program")
        self.channel.write(request)
        await self._answered

    async def run(self, source):
        """Run a program, let each of its calls through at once, and give its `result`."""
        await self(b"program " + source.encode())
        return json.loads(self._tail.removesuffix(floor_side.END))

    def stdout_received(self, data):
        if self._is_program:
            calls, newline, self._tail = (self._tail + data).rpartition(b"\n")
            if calls:
                self.channel.write(calls + newline)
        else:
            self._tail = self._tail[-16:] + data[-16:]
        if self._tail.endswith(floor_side.END):
            self._answered.set_result(None)

    def stderr_received(self, data):
        self.channel_closed(data.decode())

    def channel_closed(self, why):
        if self._answered and not self._answered.done():
            self._answered.set_exception(RuntimeError(f"the floor failed: {why}"))


@asynccontextmanager
async def floor_of(site):
    python = shlex.join([PYTHON, "-c", Path(floor_side.__file__).read_text()])
    floor = Floor()
    async with aclosing(create_transport(site.connect().config)) as transport:
        floor.channel = await transport.open(f"cd {shlex.quote(str(site.workspace))} && exec {python}", b"", floor)
        await floor(b"echo")
        yield floor
        floor.channel.close()
