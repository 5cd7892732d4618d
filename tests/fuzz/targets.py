"""What atheris and hypothesis drive. Each target reads `Choices`, and raises only if a promise is broken."""

import json
from contextlib import suppress

from ptc_ssh.config.models import BackendConfig
from ptc_ssh.errors import OperationError
from ptc_ssh.link.call import Call
from ptc_ssh.runtime.control import CallFrame, Control, DoneFrame, ProtocolViolation
from ptc_ssh.runtime.types import Binding
from remote_bootstrap.wire import frames, handshake
from remote_bootstrap.wire.endpoint import Endpoint
from remote_bootstrap.wire.records import RecordReader, record
from remote_bootstrap.wire.streams import MAX_CREDIT, PORTS
from tests.link.simulation import MARKER, SECRET, Simulation

CONFIG = BackendConfig(kind="local", max_message_bytes=600, max_pending_calls=3)
WORDS = ["type", "ready", "call", "log", "done", "id", "global", "name", "args", "lab", "echo", "text"]
WORDS += ["value", "error", "event", "kind", "message", "exception"]
WORDS += ["code", "errno", "path", "ENOENT", "errorcode", "__name__", "SANDBOX_UNAVAILABLE", "\ud800", ""]
REPLIES = [{"value": 1}, {"event": 1}, {"event": 2}, {"error": {"code": "X", "message": "m", "errno": "ENOENT"}}]


def _value(choices, depth=0):
    kind = choices.below(5 if depth < 3 else 3)
    if kind == 3:
        return [_value(choices, depth + 1) for _ in range(choices.below(3))]
    if kind == 4:
        return {choices.pick(WORDS): _value(choices, depth + 1) for _ in range(choices.below(4))}
    return choices.pick([WORDS, range(-1, 5), [None, True, 1.0, 2**70, float("nan")]][kind])


def _changed(choices, value):
    """`value`, or something like it."""
    if not choices.below(12):
        return _value(choices)
    if not isinstance(value, dict):
        return value
    return {key: _changed(choices, inner) for key, inner in value.items() if choices.below(20) != 19}


def _damaged(choices, data):
    """`data`, or now and then with a stretch of it replaced."""
    if choices.below(16) != 15:
        return data
    position = choices.below(len(data) + 1)
    return data[:position] + choices.some_bytes() + data[position + choices.below(5) :]


def _message(choices, like):
    return _damaged(choices, record(_damaged(choices, json.dumps(_changed(choices, like)).encode())))


def _hostile_frames(choices, endpoint, kinds):
    """Nearly right frames, so that the checks behind the first are reached too."""

    def near(number):
        return max(0, number + choices.pick([0] * 40 + [1, 1, -1, 2, 2**31]))

    decoder = frames.Decoder(MARKER)
    while choices.more:
        kind, port = choices.pick(kinds), choices.pick([0, 0, 0, 1, 1, 2, PORTS - 1]) + near(0) % 256 * PORTS
        stream = near(endpoint.last_stream + (kind == frames.OPEN)) % 2**32
        payload = _message(choices, choices.pick(REPLIES)) if port == 0 else choices.some_bytes()
        if port == 2 and kind == frames.DATA:
            payload = bytes(frames.MAX_PAYLOAD)
        frame = frames.encode(MARKER, kind, port, stream, near(endpoint.sent), near(endpoint.received), payload)
        for piece in choices.pieces(_damaged(choices, frame)):
            yield from decoder.feed(piece)


def _check_limits(endpoint):
    for stream in endpoint.streams.values():
        for port in stream.ports.values():
            assert 0 <= port.number < PORTS and sum(map(len, port.inbox)) <= MAX_CREDIT
            assert port.queued == sum(map(len, port.outbox)) and port.credit >= 0
    assert len(frames.Decoder(MARKER).feed(b"".join(sent := endpoint.output()))) == len(sent)


def decoder(choices):
    """Noise between frames changes nothing, and noise inside one never gives a frame that was not sent."""
    sent, data, inside = [], b"", False
    for number in range(choices.below(6)):
        sent.append((choices.below(frames.BYE + 1), 1, 2, 3, number, choices.some_bytes().replace(MARKER[4:5], b"")))
        frame, noise = frames.encode(MARKER, *sent[-1]), bytes(byte & 0x7F for byte in choices.some_bytes())
        position = choices.pick([0, 0, 0, choices.below(len(frame))])
        inside |= bool(position and noise)
        data += frame[:position] + noise + frame[position:]
    reader, got = frames.Decoder(MARKER), []
    try:
        for piece in choices.pieces(data):
            got += reader.feed(piece)
    except frames.WireError:
        assert inside
    assert got == sent[: len(got)] and (inside or got == sent)
    with suppress(frames.WireError):
        for frame in reader.feed(choices.take(4096)):
            assert frame[0] <= frames.BYE and len(frame[5]) <= frames.MAX_PAYLOAD
    assert len(reader.noise) <= frames.NOISE_KEPT


def frames_to_helper(choices):
    accepted = []
    helper = Endpoint(MARKER, float, accepted.append)
    kinds = [frames.OPEN, frames.OPEN, *[frames.DATA] * 6, *range(frames.BYE + 1)]
    with suppress(frames.WireError):
        for frame in _hostile_frames(choices, helper, kinds):
            helper.receive(frame)
            for stream in accepted[-1:]:
                port = stream.port(choices.below(2))
                helper.write(port, helper.read(port) or b"")
                if not choices.below(8):
                    helper.close(stream)
            if not choices.below(16):
                helper.resume(max(0, helper.sent - choices.below(3)))
            _check_limits(helper)
    ids = [stream.id for stream in accepted]
    assert ids == sorted(set(ids)), "an operation was started twice"


class _Carrier:
    up = True

    def __init__(self):
        self.endpoint, self.calls = Endpoint(MARKER, float, None), set()

    def flush(self):
        pass

    flush_soon = flush


def frames_to_client(choices):
    """Whatever a helper sends, a call waits, gives a value, or raises an error that callers are told to expect."""
    carrier, calls = _Carrier(), []
    calls.append(Call(carrier, b"request"))
    with suppress(frames.WireError):
        for frame in _hostile_frames(choices, carrier.endpoint, [*[frames.DATA] * 20, *range(frames.BYE + 1)]):
            carrier.endpoint.receive(frame)
            if calls[-1].done:
                calls.append(Call(carrier, b"request"))
            choices.pick([*[lambda call: None] * 9, Call.cancel, Call.discard, lambda call: call.on_data(1, len)])(
                calls[-1]
            )
            _check_limits(carrier.endpoint)
    assert carrier.calls == {call for call in calls if not call.done}
    assert set(carrier.endpoint.streams) == {call.id for call in carrier.calls}
    for call in set(calls) - carrier.calls:
        with suppress(StopIteration, OperationError, OSError):
            call.result().send(None)
            raise AssertionError("a call that is done made its caller wait")


def records(choices):
    bodies, reader, got = [choices.some_bytes() for _ in range(choices.below(5))], RecordReader(40), []
    with suppress(frames.WireError):
        for piece in choices.pieces(b"".join(map(record, bodies)) + choices.some_bytes()):
            reader.feed(piece)
            for body in iter(reader.next, None):
                got.append(body)
    assert got[: len(bodies)] == bodies and all(len(body) <= 40 for body in got)


def control(choices):
    """Only declared calls pass, in order, within the limits, between `ready` and `done`."""
    checker, pending, last, done = Control([Binding("lab", {"echo": print})], CONFIG), [], 0, False
    data = _message(choices, {"type": "ready"})
    with suppress(ProtocolViolation):
        while data:
            for frame in (frame for piece in choices.pieces(data) for frame in checker.receive(piece)):
                assert not done
                if isinstance(frame, CallFrame):
                    assert (frame.id, frame.global_name, frame.name) == (last + 1, "lab", "echo")
                    pending.append(last := frame.id)
                    assert len(pending) <= CONFIG.max_pending_calls
                    checker.reply(frame.id, frame.args)
                elif done := isinstance(frame, DoneFrame):
                    assert frame.error is None or frame.error.kind in ("exception", "invalid-output", "output-limit")
                else:
                    frame.text.encode()
            if pending and choices.below(2):
                assert checker.release(pending.pop())
            call = {"type": "call", "id": last + 1, "global": "lab", "name": "echo", "args": {"value": 1}}
            deep = json.loads("[" * (depth := choices.pick([1, 128, 129])) + "]" * depth)
            ends = [{"type": "done", "value": deep}, {"type": "done", "error": {"kind": "exception", "message": "m"}}]
            like = choices.pick([call] * 8 + [{**call, "args": deep}, {"type": "log", "text": "é"}, *ends])
            data = choices.more and _message(choices, like)


def joining(choices):
    """A request or an answer passes only if it is exactly what the holder of the secret made, and is new."""
    claim, last = (choices.below(2**64), choices.below(2**64), choices.pick([False, True])), choices.below(2**64)
    request = handshake.make_request(SECRET, *claim)
    answer = handshake.make_answer(SECRET, request, claim[1])

    def forged(data):
        position = choices.below(len(data) + 1)
        return data[:position] + choices.take(choices.below(3)) + data[position + choices.below(3) :]

    def passes(check, *arguments):
        with suppress(frames.WireError):
            assert check(SECRET, *arguments) in (claim, None)
            return True
        return False

    for offered in (request, forged(request), handshake.make_request(choices.some_bytes(), *claim), answer):
        made_here = offered == request
        assert passes(handshake.check_request, offered, last) == (made_here and claim[0] > last)
    asked, received, offered = forged(request), choices.pick([claim[1], 0]), choices.pick([forged(answer), request])
    assert passes(handshake.check_answer, request, claim[1], answer)
    unchanged = (asked, received, offered) == (request, claim[1], answer)
    assert passes(handshake.check_answer, asked, received, offered) == unchanged


def resuming(choices):
    Simulation().run(choices)


TARGETS = {
    target.__name__: target
    for target in (decoder, frames_to_helper, frames_to_client, records, control, joining, resuming)
}
