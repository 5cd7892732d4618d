"""What an operation sees: its stream, as blocking calls, and the context that it runs in."""

from __future__ import annotations

import json
import os
import threading
import time
from functools import partial

from remote_bootstrap import descriptors
from remote_bootstrap.failures import Cancelled, Failure
from remote_bootstrap.helper.pumps import Inbound, Outbound
from remote_bootstrap.wire.records import MAX_RECORD, TEXT_FOLLOWS, RecordReader, record
from remote_bootstrap.wire.streams import HIGH_WATER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable

    from remote_bootstrap.helper.helper import Helper
    from remote_bootstrap.helper.owner import Owner
    from remote_bootstrap.helper.pumps import Pump
    from remote_bootstrap.sandbox.sandbox import Sandbox
    from remote_bootstrap.wire.streams import Port, Stream

_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False, separators=(",", ":")).encode
_from_json = json.JSONDecoder().raw_decode


class Json(str):
    """An operation's value that is JSON already. Formatting many small objects beats encoding them."""


class WithText(tuple):  # type: ignore[type-arg]
    """An operation's value as JSON, and its `text`, which travels behind that."""


def encode(message: Any) -> bytes:
    return _fitting((message if type(message) is Json else _to_json(message)).encode())


def encode_value(value: Any) -> bytes:
    """The end of a reply, from its last field on."""
    if type(value) is not WithText:
        return b'"value":%b}' % encode(value)
    return _fitting(b'"value":%b}%b%b' % (value[0].encode(), TEXT_FOLLOWS, value[1].encode()))


def _fitting(body: bytes) -> bytes:
    if len(body) > MAX_RECORD:
        raise Failure("TOO_LARGE", f"the result is over {MAX_RECORD >> 20} MiB; ask for less at a time")
    return body


class Call:
    """One operation in progress. Whatever waits here raises `Cancelled` once the client has cancelled."""

    owner: Owner
    sandbox: Sandbox

    def __init__(self, helper: Helper, stream: Stream) -> None:
        self.helper = helper
        self.id = stream.id
        self.arrived_at = time.monotonic()
        self.afterwards: Callable[[], None] | None = None
        """Work to do once the result is on its way, so that the client does not wait for it."""
        self._stream = stream
        self._connection = helper.connection
        self._endpoint = helper.connection.endpoint
        self._lock = helper.connection.loop.lock
        self._changed: threading.Condition | None = None  # Most operations never wait.
        self._records = RecordReader()
        self._pumps: list[tuple[Port, Pump]] = []
        self._wakeup: tuple[int, int] | None = None
        stream.notify = self._notify

    @property
    def cancelled(self) -> bool:
        return self._stream.cancelled

    def cancel(self) -> None:
        with self._lock:
            self._stream.cancelled = True
            self._notify(None)

    def check(self) -> None:
        if self._stream.cancelled:
            raise Cancelled

    def can_read(self, port: int) -> bool:
        return self._stream.has_data(port)

    def read(self, port: int) -> bytes:
        """The next chunk, or `b""` at the end."""
        with self._lock:
            while True:
                self.check()
                sent = self._endpoint.sent
                data = self._endpoint.read(self._stream.port(port))
                if data is not None:
                    if self._endpoint.sent != sent:  # it has granted credit
                        self._connection.flush()
                    return data
                self._wait()

    def write(self, port: int, data: bytes | bytearray, *, last: bool = False) -> None:
        """With `last`, it waits to share a packet with whatever is sent next, such as the outcome."""
        with self._lock:
            target = self._stream.port(port)
            while target.queued >= HIGH_WATER and not self.cancelled:
                self._wait()
            self.check()
            self._endpoint.write(target, bytes(data))
            if not last or target.queued >= HIGH_WATER:
                self._connection.flush()

    def end(self, port: int) -> None:
        with self._lock:
            self._endpoint.end(self._stream.port(port))
            self._connection.flush()

    def send(self, event: Any) -> None:
        self.write(0, record(encode({"event": event})))

    def receive(self) -> Any:
        while True:
            body = self._records.next()
            if body is not None:
                return _from_json(body.decode())[0]
            data = self.read(0)
            if not data:
                raise Cancelled
            self._records.feed(data)

    def wait_readable(self, fds: Iterable[int], timeout: float | None = None) -> list[int]:
        """Those of `fds` that can be read; none if the time ran out."""
        with self._lock:
            self.check()
            if self._wakeup is None:
                self._wakeup = os.pipe()
        if self._pumps:
            self.helper.workers.step_aside()
        ready = descriptors.readable((*fds, self._wakeup[0]), timeout)
        self.check()
        return ready

    def pump_out(self, port: int, fd: int) -> None:
        """Relay `fd` to the client until it ends. The call takes the descriptor over."""
        self._start_pump(Outbound, port, fd)

    def pump_in(self, port: int, fd: int, first: bytes = b"") -> None:
        """Relay `first`, then what the client writes, to `fd`. The call takes the descriptor over."""
        self._start_pump(partial(Inbound, first), port, fd)

    def wait_for_pumps(self, *, inbound: bool = False) -> None:
        """Until all that goes out has ended; with `inbound`, all that comes in as well."""
        with self._lock:
            while not all(pump.done for _, pump in self._pumps if inbound or isinstance(pump, Outbound)):
                self.check()
                self._wait()

    def finish(self, outcome: bytes) -> None:
        """Put the outcome behind everything that the operation wrote, and close the stream. `flush` must follow."""
        stream = self._stream
        with self._lock:
            for _, pump in self._pumps:
                if isinstance(pump, Outbound):
                    pump.finish()
                pump.stop()
            self._pumps = []
            self._connection.gather()
            if stream.has_queued(from_port=1):
                self._connection.flush()
                while stream.has_queued(from_port=1) and not self.helper.closing:
                    self._wait()
            if self._wakeup:
                descriptors.close_all(self._wakeup)
                self._wakeup = None
            self._endpoint.close(stream, record(outcome))
            self._connection.gather()

    def flush(self) -> None:
        """In a burst of operations, their outcomes share a write."""
        if self.afterwards or not self.helper.workers.in_burst:
            with self._lock:
                self._connection.flush()

    def wait_until_framed(self) -> None:
        """After `finish`: a large outcome may still be waiting for the link."""
        with self._lock:
            if not self._stream.closed:
                self._connection.flush()
            while not (self._stream.closed or self.helper.closing):
                self._wait()

    def _wait(self) -> None:
        self.helper.workers.step_aside()
        if self._changed is None:
            self._changed = threading.Condition(self._lock)
        self._changed.wait()

    def _wake(self) -> None:
        if self._changed is not None:
            self._changed.notify_all()

    def _start_pump(self, kind: Callable[..., Pump], number: int, fd: int) -> None:
        with self._lock:
            port = self._stream.port(number)
            pump = kind(self._connection, port, fd, self._wake)
            self._pumps.append((port, pump))
            pump.step()
            self._connection.flush()

    def _notify(self, changed: Port | None) -> None:
        pumped = False
        for port, pump in self._pumps:
            if port is changed:
                pumped = True
                pump.step()
        if not pumped:
            self._wake()
        if changed is None and self._wakeup:
            os.write(self._wakeup[1], b"!")
