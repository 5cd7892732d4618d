"""One end of the link: many streams over numbered frames that outlive any one connection.

The rules, the same at both ends:

- Each numbered frame is kept until the peer acknowledges it, and is acted on once, in order, whichever channel
  brought it. After a drop, `resume` sends again what the peer missed. Nothing above this module retries.
- Every frame acknowledges what has come. The sender asks for one when it needs it, since only it knows its window.
- Data waits in its port until the port has credit and the link has room. Ports then take turns, a frame each, so
  an unread or busy port delays no other. A full link holds writers back; it never drops.
- The client opens and cancels streams; the helper closes them, after their last data. A client that will read no
  more closes one itself. Those frames carry port 0's first and last data if that overtakes nothing, so a small
  operation is one frame each way.
"""

from __future__ import annotations

from collections import deque

from remote_bootstrap.wire import frames
from remote_bootstrap.wire.frames import MAX_PAYLOAD, WireError
from remote_bootstrap.wire.pacing import MAX_WINDOW, Pacer
from remote_bootstrap.wire.streams import HIGH_WATER, Port, Stream, ignore

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from remote_bootstrap.wire.frames import Frame

# A port with this little queued goes ahead of bulk data, within a reserve beyond the window.
_SMALL = 32 * 1024
_RESERVE = 4 * 1024 * 1024
_MAX_UNASKED = 1024 * 1024
_FRAME_COST = 64
_MAX_EARLY = 2 * (MAX_WINDOW + _RESERVE)


class Endpoint:
    def __init__(
        self, marker: bytes, clock: Callable[[], float], accept: Callable[[Stream], None] | None, last_stream: int = 0
    ) -> None:
        """`accept` takes the streams that the peer opens; the end that opens them passes `None`."""
        self.marker = marker
        self.streams: dict[int, Stream] = {}
        self.pacer = Pacer()
        self.sent = self.received = 0
        self.last_stream = last_stream
        self._clock = clock
        self._accept = accept
        self._unacknowledged: deque[tuple[bytes, float]] = deque()
        self._in_flight = 0
        self._outgoing: list[bytes] = []
        self._turns: deque[Port] = deque()
        self._unasked = 0
        self._asked = False
        self._early: dict[int, Frame] = {}
        self._early_size = 0

    @property
    def backlogged(self) -> bool:
        """Whether data is waiting for the link, not for its reader."""
        return bool(self._turns)

    def open(self, first: bytes = b"") -> Stream:
        self.last_stream += 1
        stream = self.streams[self.last_stream] = Stream(self.last_stream)
        self._emit(frames.OPEN, 0, stream.id, self._take_along(stream, first))
        return stream

    def write(self, port: Port, data: bytes) -> None:
        if data and not (port.stream.closed or port.ending):
            port.outbox.append(data)
            port.queued += len(data)
            self._schedule(port)

    def end(self, port: Port) -> None:
        if not (port.stream.closed or port.ending):
            port.ending = True
            if not port.queued:
                self._drained(port)

    def read(self, port: Port) -> bytes | None:
        """The next chunk, `b""` at the end, or `None` when nothing has arrived yet."""
        if not port.inbox:
            return b"" if port.ended or port.stream.closed else None
        data = port.inbox.popleft()
        grant = port.consumed(len(data))
        if grant and not (port.ended or port.stream.closed):
            self._emit(frames.CREDIT, port.number, port.stream.id, grant.to_bytes(4, "big"))
        return data

    def cancel(self, stream: Stream) -> None:
        if not (stream.cancelled or stream.closed):
            stream.cancelled = True
            self._emit(frames.CANCEL, 0, stream.id)

    def close(self, stream: Stream, last: bytes = b"") -> None:
        last = self._take_along(stream, last)
        stream.closing = True
        if not (stream.closed or stream.has_queued()):
            self._emit(frames.CLOSE, 0, stream.id, last)
            self.forget(stream)

    def abort(self, stream: Stream) -> None:
        """Tell the peer to stop, and to drop what it has queued. `forget` must follow."""
        if not stream.closed:
            self.cancel(stream)
            self._emit(frames.CLOSE, 0, stream.id)

    def forget(self, stream: Stream) -> None:
        """What has arrived can still be read. What arrives from now on is ignored."""
        if stream.closed:
            return
        stream.closed = True
        del self.streams[stream.id]
        for port in stream.ports.values():
            port.outbox.clear()
            port.queued = 0
        # Letting go of the listener frees the operation's memory now, without waiting for the cycle collector.
        notify, stream.notify = stream.notify, ignore
        notify(None)

    def signal(self, kind: int, flag: int = 0, payload: bytes = b"") -> bytes:
        """An unnumbered frame, which is about this connection and is never sent again."""
        self._asked = False
        return frames.encode(self.marker, kind, flag, 0, self.received, 0, payload)

    def output(self) -> list[bytes]:
        """The frames to send now. With no connection they can be thrown away: `resume` has them."""
        if self._turns:
            self._take_turns()
        if self._unasked >= _MAX_UNASKED or self._unasked * 4 >= self.pacer.window:
            self._emit(frames.ASK, 0, 0)
            self._unasked = 0
        if self._asked:
            self._outgoing.append(self.signal(frames.ACK))
        outgoing, self._outgoing = self._outgoing, []
        return outgoing

    def resume(self, peer_received: int) -> None:
        """Queue again every frame from the first that the peer has not had."""
        if peer_received < self.sent - len(self._unacknowledged):
            raise WireError("the peer asks for frames that it has acknowledged")
        self._acknowledge(peer_received)
        self.pacer = Pacer()
        now = self._clock()
        self._outgoing = [frame for frame, _ in self._unacknowledged]
        self._unacknowledged = deque((frame, now) for frame in self._outgoing)

    def receive(self, frame: Frame) -> None:
        kind, _, _, ack, sequence, payload = frame
        self._acknowledge(ack)
        if kind > frames.CLOSE or sequence < self.received or sequence in self._early:
            return
        if sequence > self.received:
            self._early_size += len(payload) + _FRAME_COST
            if self._early_size > _MAX_EARLY:
                raise WireError(f"frame {self.received} is missing")
            self._early[sequence] = frame
            return
        self._act(frame)
        while self.received in self._early:
            frame = self._early.pop(self.received)
            self._early_size -= len(frame[5]) + _FRAME_COST
            self._act(frame)

    def _act(self, frame: Frame) -> None:
        kind, number, stream_id, _, _, payload = frame
        self.received += 1
        if kind == frames.ASK:
            self._asked = True
            return
        if kind == frames.OPEN:
            if self._accept is None or stream_id <= self.last_stream:
                raise WireError(f"stream {stream_id} was opened out of turn")
            self.last_stream = stream_id
            opened = self.streams[stream_id] = Stream(stream_id)
            if payload:
                opened.port(0).arrived(payload)
            self._accept(opened)
            return
        stream = self.streams.get(stream_id)
        if stream is None:
            if stream_id > self.last_stream:
                raise WireError(f"stream {stream_id} was never opened")
        elif kind == frames.CANCEL:
            stream.cancelled = True
            stream.notify(None)
        elif kind == frames.CLOSE:
            if payload:
                stream.port(0).arrived(payload)
            self.forget(stream)
        else:
            port = stream.port(number)
            if kind == frames.DATA:
                port.arrived(payload)
            elif kind == frames.EOF:
                port.ended = True
            else:
                port.credit += int.from_bytes(payload[:4], "big")
                self._schedule(port)
            stream.notify(port)

    def _acknowledge(self, count: int) -> None:
        if count > self.sent:
            raise WireError(f"frame {count - 1} was acknowledged but never sent")
        kept, size, sent_at = self._unacknowledged, 0, 0.0
        while len(kept) > self.sent - count:
            frame, sent_at = kept.popleft()
            size += len(frame)
        if size:
            self._in_flight -= size
            self._unasked = min(self._unasked, self._in_flight)
            self.pacer.acknowledged(size, self._clock() - sent_at, bool(self._turns))

    def _emit(self, kind: int, port: int, stream_id: int, *parts: bytes) -> None:
        frame = frames.encode(self.marker, kind, port, stream_id, self.received, self.sent, *parts)
        self.sent += 1
        self._asked = False
        self._in_flight += len(frame)
        self._unasked += len(frame)
        self._unacknowledged.append((frame, self._clock()))
        self._outgoing.append(frame)

    def _take_along(self, stream: Stream, data: bytes) -> bytes:
        """`data` for port 0, if it can go at once. If not, it waits its turn."""
        port = stream.port(0)
        has_room = len(data) <= min(_SMALL, port.credit) and self._in_flight < self.pacer.window
        if has_room and not (self._turns or stream.has_queued()):
            port.credit -= len(data)
            return data
        self.write(port, data)
        return b""

    def _take_turns(self) -> None:
        turns, passed_over = self._turns, 0
        while passed_over < len(turns):
            port = turns.popleft()
            size = min(port.queued, port.credit, MAX_PAYLOAD)
            if size and self._in_flight >= self.pacer.window + (_RESERVE if port.queued <= _SMALL else 0):
                turns.append(port)
                passed_over += 1
                continue
            port.scheduled = False
            if size:
                self._send(port, size)

    def _schedule(self, port: Port) -> None:
        if port.queued and port.credit and not port.scheduled:
            port.scheduled = True
            self._turns.append(port)

    def _send(self, port: Port, size: int) -> None:
        self._emit(frames.DATA, port.number, port.stream.id, *port.take(size))
        if port.queued:
            self._schedule(port)
        else:
            self._drained(port)
        if port.queued < HIGH_WATER:
            port.stream.notify(port)

    def _drained(self, port: Port) -> None:
        if port.ending:
            self._emit(frames.EOF, port.number, port.stream.id)
        if port.stream.closing:
            self.close(port.stream)
