"""The client of `floor_side.py`: our SSH transport, which is faster than bare asyncssh, and `wire`'s endpoint."""

import asyncio
import marshal
import os
import time
import zlib
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import jsonschema_rs
import orjson

from benchmarks.harness import PYTHON
from ptc_ssh.link import bootstrap
from ptc_ssh.link.lane import Lane
from ptc_ssh.transport import create_transport
from remote_bootstrap import boot
from remote_bootstrap.wire import frames
from remote_bootstrap.wire.endpoint import Endpoint

ECHO = b'run ["echo", "hi"]'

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
    """Call it with a request, and await the answer."""

    def __init__(self):
        self.link = Endpoint(os.urandom(frames.MARKER_SIZE), time.monotonic, None)
        self.lane = Lane(self.link.marker)
        self._stream = self._answered = None

    async def __call__(self, request):
        self._answered, self._rest = asyncio.get_running_loop().create_future(), b""
        self._is_program = request.startswith(b"program")
        self._stream = self.link.open(request)
        self._send()
        return await self._answered

    async def run(self, source):
        """Run a program, answer its calls, and give its `result`."""
        await self(b"program " + source.encode())
        return orjson.loads(self._rest)

    def received(self, arrived):
        for frame in arrived:
            self.link.receive(frame)
        if self._stream is None:
            return
        port = self._stream.port(1)
        while data := self.link.read(port):
            if self._is_program:
                *calls, self._rest = (self._rest + data).split(b"\n")
                self.link.write(port, b"".join(map(_answer, calls)))
        self._send()
        if self._stream.closed:
            self._answered.set_result(self.link.read(self._stream.port(0)))
            self._stream = None

    def closed(self, lane):
        self._answered.set_exception(RuntimeError(f"the floor failed: {lane.said.decode()}"))

    def _send(self):
        if outgoing := self.link.output():
            self.lane.write(b"".join(outgoing))


@asynccontextmanager
async def floor_of(site):
    config, floor = site.connect().config, Floor()
    _, files = marshal.loads(zlib.decompress(bootstrap._bundle()))
    files["remote_bootstrap/floor_side.py"] = Path(__file__).with_name("floor_side.py").read_bytes()
    arguments = {"marker": floor.link.marker, "settings": bootstrap._settings(config)}
    stdin = bootstrap._input([PYTHON], boot.payload(boot.pack(files), "floor_side.main", arguments))
    async with aclosing(create_transport(config)) as transport:
        assert await floor.lane.open(transport, stdin, config.connect_timeout_s), floor.lane.said
        floor.lane.listen(floor.received, floor.closed)
        assert await floor(ECHO) == b"0\0hi\n\0"
        yield floor
        floor.lane.close()
