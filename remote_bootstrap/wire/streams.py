"""A stream is one operation. Its ports are byte pipes in both directions, each with credit of its own."""

from __future__ import annotations

from collections import deque

from remote_bootstrap.wire.frames import WireError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

PORTS = 8
FIRST_CREDIT = 4 * 1024 * 1024
MAX_CREDIT = 32 * 1024 * 1024
HIGH_WATER = 1024 * 1024
"""A writer that has this much queued on a port should wait."""

_TINY = 1024


class Port:
    __slots__ = (
        "allowance", "credit", "ended", "ending", "inbox", "number",
        "outbox", "owed", "queued", "scheduled", "stream", "window",
    )  # fmt: skip

    def __init__(self, stream: Stream, number: int) -> None:
        self.stream = stream
        self.number = number
        self.outbox: deque[Any] = deque()
        self.queued = 0
        self.credit = FIRST_CREDIT
        self.ending = False
        self.scheduled = False
        self.inbox: deque[bytes] = deque()
        self.allowance = self.window = FIRST_CREDIT
        self.owed = 0
        self.ended = False

    def take(self, size: int) -> list[bytes]:
        """Remove `size` queued bytes, to be sent."""
        self.queued -= size
        self.credit -= size
        parts = []
        while size:
            part = self.outbox.popleft()
            if len(part) > size:
                view = memoryview(part)
                part = view[:size]
                self.outbox.appendleft(view[size:])
            size -= len(part)
            parts.append(part)
        return parts

    def arrived(self, data: bytes) -> None:
        if self.ended or not 0 < len(data) <= self.allowance:
            raise WireError(f"{len(data)} bytes on port {self.number} are past its credit or its end")
        self.allowance -= len(data)
        # Joined, so that a peer sending single bytes cannot make the inbox cost more than its credit.
        if self.inbox and len(data) + len(self.inbox[-1]) < _TINY:
            self.inbox[-1] += data
        else:
            self.inbox.append(data)

    def consumed(self, size: int) -> int:
        """The credit to grant now, if any. A reader that keeps up earns a wider window."""
        self.owed += size
        if self.owed < self.window // 8:
            return 0
        growth = min(self.owed, MAX_CREDIT - self.window) if len(self.inbox) < 4 else 0
        grant, self.owed = self.owed + growth, 0
        self.window += growth
        self.allowance += grant
        return grant


def ignore(port: Port | None) -> None:
    pass


class Stream:
    """`notify` is called with a port that has data, an end or room to write, and with `None` on cancel or close."""

    __slots__ = ("cancelled", "closed", "closing", "id", "notify", "ports")

    def __init__(self, stream_id: int) -> None:
        self.id = stream_id
        self.ports: dict[int, Port] = {}
        self.cancelled = self.closing = self.closed = False
        self.notify: Callable[[Port | None], None] = ignore

    def has_data(self, number: int) -> bool:
        """It changes nothing, so any thread may ask."""
        port = self.ports.get(number)
        return bool(port and port.inbox)

    def has_queued(self, from_port: int = 0) -> bool:
        for port in self.ports.values():  # noqa: SIM110 - `any` takes three times as long, on every operation
            if port.queued and port.number >= from_port:
                return True
        return False

    def port(self, number: int) -> Port:
        port = self.ports.get(number)
        if port is None:
            if not 0 <= number < PORTS:
                raise WireError(f"there is no port {number}")
            port = self.ports[number] = Port(self, number)
        return port
