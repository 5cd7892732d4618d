"""Both ends of the link, with no I/O, on a network that does what `Choices` tell it."""

import itertools
import random
from collections import Counter

from remote_bootstrap.wire import frames, handshake
from remote_bootstrap.wire.endpoint import Endpoint

MARKER, SECRET = b"\x91mar\xf3ker", bytes(range(32))
SIZES = [1, 2, 30, 30, 1000, 40_000, frames.MAX_PAYLOAD + 1]
POOL = random.Random(0).randbytes(5 * 1024 * 1024)  # more than a port's first credit


class Pipe:
    """One direction of one channel."""

    def __init__(self):
        self.bytes = bytearray()
        self.decoder = frames.Decoder(MARKER)

    def deliver(self, size):
        data = bytes(self.bytes[:size])
        del self.bytes[:size]
        return self.decoder.feed(data)


class Channel:
    """`request` is there until the client has had its answer."""

    def __init__(self, request=None, extra=False):
        self.up, self.down = Pipe(), Pipe()
        self.request, self.extra = request, extra


class Flow:
    """What one end has written to a port, and the other has yet to read."""

    def __init__(self):
        self.unread = bytearray()
        self.ended = self.seen_end = False


class Simulation:
    def __init__(self):
        clock = itertools.count(0, 0.001).__next__
        self.client, self.helper = Endpoint(MARKER, clock, None), Endpoint(MARKER, clock, self._accept)
        self.streams = {self.client: {}, self.helper: {}}
        self.flows = {}
        self.seen = Counter()
        first = Channel()
        # Each end has its own idea of the channels, since neither is told when the other gives one up.
        self._clients, self._helpers, self._knocking = [first], [first], []
        self._attempts = self._last_resume = 0

    def run(self, choices):
        steps = [self._open, *[self._write, self._read, self._flush, self._up, self._down, self._admit] * 3]
        steps += [self._end, self._cut, self._add_lane, self._noise, self._beat]
        self.open()
        while choices.more:
            choices.pick(steps)(choices)
        self.finish()

    def open(self, first=b""):
        stream = self.client.open(first)
        self.streams[self.client][stream.id] = stream
        self.flows.setdefault((self.client, stream.id, 0), Flow()).unread += first

    def write(self, end, stream_id, port, data):
        flow = self.flows.setdefault((end, stream_id, port), Flow())
        if not flow.ended:
            flow.unread += data
        end.write(self.streams[end][stream_id].port(port), data)

    def flush(self, end, turn=0):
        lanes = [lane for lane in self._clients if not lane.request] if end is self.client else self._helpers[:1]
        for number, frame in enumerate(end.output(), turn):
            if lanes:
                lane = lanes[number % len(lanes)]
                (lane.up if end is self.client else lane.down).bytes += frame

    def carry_up(self, size=None, index=0):
        if self._helpers:
            for frame in self._helpers[index % len(self._helpers)].up.deliver(size):
                self.seen["out of order"] += frame[4] > self.helper.received
                self.helper.receive(frame)

    def carry_down(self, size=None, index=0):
        lane = self._clients[index % len(self._clients)]
        try:
            arrived = lane.down.deliver(size)
        except frames.WireError:
            self.seen["damaged"] += 1
            return self.cut()
        for frame in arrived:
            if lane.request:
                handshake.check_answer(SECRET, lane.request, frame[3], frame[5])
                lane.request = None
                if not lane.extra:
                    self.client.resume(frame[3])
                    self.seen["resumed"] += 1
            self.client.receive(frame)

    def cut(self):
        """The client dials again. What it has sent on the old channels may still reach the helper."""
        first = self._clients[0]
        self.seen["cut in a resume"] += bool(first.request)
        self.seen["cut going up"] += bool(first.up.bytes)
        self.seen["cut going down"] += bool(first.down.bytes)
        self._clients = []
        self._dial(extra=False)

    def admit(self, index=0):
        lane, request = self._knocking.pop(index)
        try:
            attempt, received, extra = handshake.check_request(SECRET, request, self._last_resume)
        except frames.WireError:
            assert lane not in self._clients
            self.seen["overtaken"] += 1
            return
        if not extra:
            self._last_resume, self._helpers = attempt, []
            self.helper.resume(received)
        lane.down.bytes += self.helper.signal(
            frames.HELLO, frames.IDLE, handshake.make_answer(SECRET, request, self.helper.received)
        )
        self._helpers.append(lane)

    def settle(self):
        """Let the network work until nothing moves."""
        before = None
        while before != (before := (self._attempts, self.client.received, self.helper.received, self._is_quiet())):
            while self._knocking:
                self.admit()
            for end in (self.helper, self.client) * 2:
                self.flush(end)
                self._send_beat(end)
                for index in range(len(self._clients) + len(self._helpers)):
                    self.carry_down(None, index)
                    self.carry_up(None, index)
            for key in self.flows:
                while self._read_once(*key):
                    pass

    def finish(self):
        """Everything arrives, and then neither end holds anything."""
        self.settle()
        assert list(self.streams[self.helper]) == list(self.streams[self.client])
        assert all(not flow.unread and flow.seen_end == flow.ended for flow in self.flows.values())
        self.flows.clear()
        for stream in self.streams[self.helper].values():
            flow = self.flows[self.helper, stream.id, 0] = Flow()
            flow.unread += b"" if stream.port(0).ending else POOL[: SIZES[stream.id % len(SIZES)]]
            flow.ended = True
            self.helper.close(stream, bytes(flow.unread))
        self.settle()
        assert all(not flow.unread and flow.seen_end for flow in self.flows.values())
        assert not self.client.streams and not self.helper.streams
        for end in (self.client, self.helper):
            end.resume(end.sent)
            assert end.output() == []

    def _is_quiet(self):
        return not any(flow.unread for flow in self.flows.values())

    def _accept(self, stream):
        assert stream.id not in self.streams[self.helper]
        self.streams[self.helper][stream.id] = stream

    def _dial(self, extra):
        self._attempts += 1
        lane = Channel(handshake.make_request(SECRET, self._attempts, self.client.received, extra), extra)
        self._clients.append(lane)
        self._knocking.append((lane, lane.request))

    def _read_once(self, writer, stream_id, port):
        reader, flow = self.helper if writer is self.client else self.client, self.flows[writer, stream_id, port]
        stream = self.streams[reader].get(stream_id)
        data = stream and reader.read(stream.port(port))
        if data == b"":
            assert flow.ended and not flow.unread, "the end came before the data"
            flow.seen_end = True
        elif data:
            assert flow.unread.startswith(data), "bytes were lost, repeated or changed"
            del flow.unread[: len(data)]
        return data

    def _send_beat(self, end):
        if end is self.helper:
            self._helpers[0].down.bytes += end.signal(frames.ACK)
        elif not self._clients[0].request:
            self._clients[0].up.bytes += end.signal(frames.ACK)

    def _some_end(self, choices):
        return choices.pick([self.client, self.helper])

    def _open(self, choices):
        self.open(POOL[: choices.pick([0, *SIZES])])

    def _write(self, choices):
        end, start = self._some_end(choices), choices.below(250)
        size = len(POOL) if start == 249 else choices.pick(SIZES)
        if self.streams[end]:
            self.write(end, choices.pick(list(self.streams[end])), choices.below(3), POOL[start : start + size])

    def _end(self, choices):
        if self.flows:
            end, stream_id, port = key = choices.pick(list(self.flows))
            self.flows[key].ended = True
            end.end(self.streams[end][stream_id].port(port))

    def _read(self, choices):
        if self.flows:
            self._read_once(*choices.pick(list(self.flows)))

    def _flush(self, choices):
        self.flush(self._some_end(choices), choices.below(4))

    def _up(self, choices):
        self.carry_up(1 + choices.below(choices.pick([60, 60_000, 2_000_000])), choices.below(4))

    def _down(self, choices):
        self.carry_down(1 + choices.below(choices.pick([60, 60_000, 2_000_000])), choices.pick([0, 0, 0, 1, 2]))

    def _cut(self, choices):
        if choices.below(2):
            self.cut()

    def _admit(self, choices):
        if self._knocking:
            self.admit(choices.below(len(self._knocking)))

    def _add_lane(self, choices):
        if not self._clients[0].request and len(self._clients) < 3:
            self._dial(extra=True)

    def _noise(self, choices):
        """A job of the login script prints, at any byte."""
        waiting = self._clients[0].down.bytes
        if not choices.below(3):
            position = choices.below(len(waiting) + 1)
            waiting[position:position] = b"You have new mail.\n"

    def _beat(self, choices):
        self._send_beat(self._some_end(choices))
