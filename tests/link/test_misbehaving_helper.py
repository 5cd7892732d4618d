"""A helper that breaks the protocol costs its own operations or its own link, and never the client's limits."""

import asyncio
import io
import json
import marshal
import time
import tracemalloc

import pytest

from ptc_ssh.config.models import BackendConfig
from ptc_ssh.errors import BootstrapError, LinkLostError, OperationError
from ptc_ssh.link.link import Link
from remote_bootstrap.wire import frames, handshake
from remote_bootstrap.wire.endpoint import Endpoint
from remote_bootstrap.wire.records import MAX_RECORD, record
from remote_bootstrap.wire.streams import FIRST_CREDIT
from tests.support.waiting import eventually

MIB = 1024 * 1024
BLOCK = bytes(frames.MAX_PAYLOAD)
NAMES = ["workspace", "home", "hostname", "platform", "machine", "python", "python_version", "state"]
HOST = {**dict.fromkeys(NAMES, "x"), "pid": 1, "sandbox": {}, "sandbox_problem": None}


def message(value):
    return record(json.dumps(value).encode())


class ScriptedHelper:
    """A transport, with a helper behind it that starts properly and then does as the test says."""

    name, resumable = "scripted", True

    def __init__(self):
        self.host, self.starts = HOST, 0

    async def open(self, command, stdin, receiver):
        given = io.BytesIO(stdin.lstrip(b"\n"))
        given.readline()
        _, call = (given.read(int(given.readline())) for _ in range(2))
        entry, arguments = marshal.loads(call)
        self.receiver = receiver
        if entry == "attach.main":
            self._decoder = frames.Decoder(self.end.marker)
            self.rejoin(arguments["request"])
        else:
            self.starts += 1
            self.secret, self._decoder = arguments["secret"], frames.Decoder(arguments["marker"])
            self.end = Endpoint(arguments["marker"], time.monotonic, lambda stream: None)
            self._sent_properly = 0
            self.write(given.read())
            self.say(message({"value": self.host}))
        return self

    def rejoin(self, request):
        answer = handshake.make_answer(self.secret, request, self.end.received)
        self.receiver.stdout_received(self.end.signal(frames.HELLO, 0, answer))

    def say(self, data, port=0):
        """On the newest stream, and within the rules."""
        self.end.write(self.end.streams[self.end.last_stream].port(port), data)
        self.flush()

    def flush(self):
        data, self._sent_properly = b"".join(self.end.output()), self.end.sent
        self.receiver.stdout_received(data)

    def forge(self, kind, payload=b"", *, port=0, stream=0, ack=0, skip=0):
        """`stream`, `ack` and `skip` are added to the right numbers."""
        end = self.end
        numbers = end.last_stream + stream, end.received + ack, end.sent + skip
        end.sent += 1
        self.receiver.stdout_received(frames.encode(end.marker, kind, port, *numbers, payload))

    def write(self, data):
        for frame in self._decoder.feed(data):
            # The end does not know of forged frames, so it is not told that they arrived.
            self.end.receive((*frame[:3], min(frame[3], self._sent_properly), *frame[4:]))
            if frame[0] == frames.BYE:
                asyncio.get_running_loop().call_soon(self.receiver.channel_closed, 0)

    def close(self):
        pass

    drop = close

    async def aclose(self):
        pass


@pytest.fixture
def helper():
    return ScriptedHelper()


@pytest.fixture
async def link(helper):
    link = Link(BackendConfig(kind="local"))
    link.transport = helper
    yield link
    await link.aclose()


@pytest.fixture
async def call(link):
    call = await link.open("any", {}).__aenter__()
    await asyncio.sleep(0)
    return call


async def works(link, helper):
    call = await link.open("any", {}).__aenter__()
    await asyncio.sleep(0)
    helper.say(message({"value": 7}))
    assert await call.result() == 7


def flood(helper, size, **fields):
    for _ in range(size // len(BLOCK)):
        helper.forge(frames.DATA, BLOCK, **fields)


BREACHES = {
    "opens a stream": lambda helper: helper.forge(frames.OPEN, stream=1),
    "names an unknown stream": lambda helper: helper.forge(frames.DATA, b"x", stream=5),
    "names an unknown port": lambda helper: helper.forge(frames.DATA, b"x", port=8),
    "acknowledges the future": lambda helper: helper.forge(frames.ACK, ack=1),
    "sends empty data": lambda helper: helper.forge(frames.DATA),
    "sends past the end": lambda helper: (helper.forge(frames.EOF, port=1), helper.forge(frames.DATA, b"x", port=1)),
    "sends past its credit": lambda helper: flood(helper, FIRST_CREDIT + MIB, port=1),
    "leaves a gap for ever": lambda helper: flood(helper, 80 * MIB, port=1, skip=1),
}


@pytest.mark.parametrize("breach", BREACHES.values(), ids=BREACHES)
async def test_a_breach_of_the_framing_ends_the_link_and_the_next_call_starts_another(link, helper, call, breach):
    breach(helper)
    with pytest.raises(LinkLostError, match="broke the protocol"):
        await call.result()
    await works(link, helper)
    assert helper.starts == 2


NONSENSE = {
    "not JSON": record(b"{"),
    "not an object": message(1),
    "neither value nor event": message({}),
    "an error with no code": message({"error": {}}),
    "an errno that is a list": message({"error": {"code": "X", "message": "m", "errno": [1]}}),
    "text for a value that is no object": record(b'{"value":[]}\0text'),
    "text that is not UTF-8": record(b'{"value":{}}\0\xff'),
    "nested without end": record(b"[" * 100_000),
    "longer than the limit": (MAX_RECORD + 1).to_bytes(4, "big"),
}


@pytest.mark.parametrize("reply", [*NONSENSE, "no outcome"])
async def test_a_senseless_reply_fails_that_call_alone(link, helper, call, reply):
    if reply in NONSENSE:
        helper.say(NONSENSE[reply])
    else:
        helper.end.close(helper.end.streams[call.id])
        helper.flush()
    with pytest.raises(OperationError, match="reply is not valid"):
        await call.result()
    await works(link, helper)
    assert helper.starts == 1


async def test_events_that_nobody_reads_hold_the_helper_back(helper, call):
    helper.say(message({"event": "x" * 100}) * 100_000)
    for _ in range(20):
        helper.flush()
        await asyncio.sleep(0)
    assert helper.end.streams[call.id].port(0).queued > 5 * MIB


async def test_what_follows_an_outcome_is_not_kept(helper, call):
    helper.say(message({"value": 1}))
    tracemalloc.start()
    try:
        flood(helper, 64 * MIB, port=1)
        assert tracemalloc.get_traced_memory()[1] < 4 * MIB
    finally:
        tracemalloc.stop()
    assert await call.result() == 1 and await call.read(1) == b""


async def test_an_answer_without_the_secret_is_told_nothing(helper, call):
    sent = []
    helper.secret, helper.write = bytes(32), sent.append
    call.write_nowait(1, b"private")
    helper.receiver.channel_closed(None)
    with pytest.raises(LinkLostError, match="does not hold the link's secret"):
        await call.result()
    assert sent == []


async def test_a_helper_that_damages_every_channel_is_given_up(link, helper, call):
    while not call.done:
        helper.receiver.stdout_received(helper.end.marker + bytes(100))
        await eventually(lambda: link.connected or call.done)
    with pytest.raises(LinkLostError, match="middle of a frame"):
        await call.result()


async def test_a_senseless_greeting_is_a_failed_start(link, helper):
    helper.host = {"pid": "none"}
    with pytest.raises(BootstrapError, match="did not start"):
        await link.start()
