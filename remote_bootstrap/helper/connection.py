"""The helper's end of the link, on real descriptors. Every method needs the loop's lock."""

from __future__ import annotations

import os
import time
from collections import deque

from remote_bootstrap import descriptors, linux
from remote_bootstrap.wire import frames
from remote_bootstrap.wire.endpoint import Endpoint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from remote_bootstrap.helper.loop import Loop
    from remote_bootstrap.wire.streams import Stream

REST_S = 0.001
"""How long a full, wide pipe is left to drain. Topping it up would cost a wake-up for each of sshd's small reads."""


def lend_frame(fd: int, rest: Any) -> int:
    """Write the rest of a frame. It need not be copied, since it is kept until the client acknowledges it."""
    try:
        return linux.lend(fd, rest.obj, len(rest.obj) - len(rest))
    except BlockingIOError:
        raise
    except OSError:  # It is no pipe, or this host does not lend.
        return descriptors.write_slice(fd, rest)


class Lane:
    """One channel: its input, its output, and any descriptor that keeps it open."""

    def __init__(self, marker: bytes, fds: list[int]) -> None:
        self.fds = fds
        self.input, self.output = fds[:2]
        self.decoder = frames.Decoder(marker)
        for fd in fds[:2]:
            os.set_blocking(fd, False)
        descriptors.widen(self.input)
        self.is_wide = descriptors.widen(self.output)


class Connection:
    """Reads every lane and writes to the first. With no lane, the link waits for the client to come back."""

    def __init__(self, loop: Loop, marker: bytes, accept: Callable[[Stream], None]) -> None:
        self.loop = loop
        self.endpoint = Endpoint(marker, time.monotonic, accept)
        self.lanes: list[Lane] = []
        self.heard_at = time.monotonic()
        self.lease = frames.IDLE
        self.dismissed = False
        """From now on nothing is sent: an operation that the helper's own end cuts short has no outcome to tell."""
        self.last_resume = 0
        self.attempts_since: set[int] = set()
        self.resting = False
        """Whether to `flush` again after `REST_S`."""
        self._unsent: deque[Any] = deque()
        self._full_at = 0.0

    def add_lane(self, fds: list[int], already_read: bytes = b"") -> Lane:
        lane = Lane(self.endpoint.marker, fds)
        self.lanes.append(lane)
        self.loop.when_readable(lane.input, lambda: self._read(lane))
        self._received(lane, already_read)
        return lane

    def drop(self) -> None:
        while self.lanes:
            self._remove(self.lanes[-1])
        self._unsent.clear()
        self.resting, self._full_at = False, 0.0

    def send(self, frame: bytes) -> None:
        if self.lanes:
            self._unsent.append(frame)

    def gather(self) -> None:
        """Frame what may be sent now, for the next `flush` to write."""
        outgoing = self.endpoint.output()
        if self.lanes:
            self._unsent.extend(outgoing)

    def flush(self) -> None:
        self.gather()
        if self.lanes and self._unsent and not self.dismissed and time.monotonic() - self._full_at >= REST_S:
            self._write()

    def _remove(self, lane: Lane) -> None:
        self.lanes.remove(lane)
        for keeper in lane.fds[2:]:
            try:
                os.write(keeper, b"!")  # Closed with no word, it would tell the client that the helper has ended.
            except OSError:
                pass
        for fd in lane.fds:
            self.loop.forget(fd)
            os.close(fd)

    def _lose(self, lane: Lane) -> None:
        """An extra lane goes alone. If the client was using it, it sees that, and resumes."""
        if lane is self.lanes[0]:
            self.drop()
        else:
            self._remove(lane)

    def _write(self) -> None:
        fd, unsent = self.lanes[0].output, self._unsent
        try:
            descriptors.write_ready(fd, unsent, lend_frame)
        except OSError:
            return self.drop()
        self.resting = False
        self._full_at = time.monotonic() if unsent and self.lanes[0].is_wide else 0.0
        self.loop.when_writable(fd, self._has_room if unsent else None)

    def _has_room(self) -> None:
        self.loop.when_writable(self.lanes[0].output, None)
        self.resting = True
        self.flush()

    def _read(self, lane: Lane) -> None:
        data = descriptors.read_ready(lane.input)
        if data:
            self._received(lane, data)
        elif data is not None:
            self._lose(lane)

    def _received(self, lane: Lane, data: bytes) -> None:
        self.heard_at = time.monotonic()
        try:
            for frame in lane.decoder.feed(data):
                self.endpoint.receive(frame)
                if frame[0] == frames.BYE:
                    if lane is not self.lanes[0]:
                        return self._remove(lane)
                    self.dismissed = True
        except frames.WireError:
            self._lose(lane)
