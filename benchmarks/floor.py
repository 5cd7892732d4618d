"""The client of `floor_side.py`: our SSH transport, which is faster than bare asyncssh, and nothing above it."""

import asyncio
import shlex
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import jsonschema_rs
import orjson

from benchmarks import floor_side
from benchmarks.harness import PYTHON
from ptc_ssh.transport import create_transport

_fits = jsonschema_rs.validator_for(
    {"type": "object", "properties": {"value": {"type": "integer"}, "file_path": {"type": "string"}}}
).is_valid


async def _tool(arguments):
    return arguments


def _answer(call):
    """The least that a registry does: parse a call, check it, run it as a task, and check the result."""
    arguments = orjson.loads(call)
    assert _fits(arguments)
    result = asyncio.Task(_tool(arguments), loop=asyncio.get_running_loop(), eager_start=True).result()
    assert _fits(result)
    return orjson.dumps(result) + b"\n"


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
        """Run a program, answer its calls, and give its `result`."""
        await self(b"program " + source.encode())
        return orjson.loads(self._tail.removesuffix(floor_side.END))

    def stdout_received(self, data):
        if self._is_program:
            calls, _, self._tail = (self._tail + data).rpartition(b"\n")
            if calls:
                self.channel.write(b"".join(map(_answer, calls.split(b"\n"))))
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
