"""One operation in progress, as its caller sees it."""

import asyncio
import errno
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import Any, Protocol

import anyio

from ptc_ssh.errors import OperationError, SandboxUnavailableError
from ptc_ssh.link import codec
from remote_bootstrap.wire.endpoint import Endpoint
from remote_bootstrap.wire.frames import WireError
from remote_bootstrap.wire.records import MAX_RECORD, RecordReader, parse, record
from remote_bootstrap.wire.streams import HIGH_WATER, Port

# Unread events hold the operation back at 256 of them, or fewer if they are large.
_EVENT_COST = 16 * 1024
_MAX_UNREAD = 256 * _EVENT_COST


class Carrier(Protocol):
    """What a call needs of its connection."""

    endpoint: Endpoint
    calls: set[Call]
    up: bool

    def flush(self) -> None: ...

    def flush_soon(self) -> None: ...


def encode(message: Any) -> bytes:
    body = codec.dumps(message)
    if len(body) > MAX_RECORD:
        raise OperationError("TOO_LARGE", f"a request may hold at most {MAX_RECORD >> 20} MiB; send less at a time")
    return record(body)


class Call:
    """Ports 1 to 7 carry bytes both ways. The outcome arrives after all that the operation wrote to them."""

    def __init__(self, carrier: Carrier, request: bytes) -> None:
        self._carrier = carrier
        self._endpoint = carrier.endpoint
        self._stream = self._endpoint.open(request)
        self._stream.notify = self._notify
        self.id = self._stream.id
        self.done = False
        self._value: Any = None
        self._error: BaseException | None = None
        self._cut_short = self._abandoned = self._discarding = self._listening = False
        self._records = RecordReader()
        self._events: deque[tuple[Any, int]] = deque()
        self._unread = 0
        self._handlers: dict[int, Callable[[bytes], None]] = {}
        self._waiting_for_ports: list[asyncio.Future[None]] = []
        self._waiting_for_end: list[asyncio.Future[None]] = []
        carrier.calls.add(self)
        carrier.flush_soon()

    def write_nowait(self, port: int, data: bytes) -> None:
        self._endpoint.write(self._stream.port(port), data)
        self._carrier.flush_soon()

    async def write(self, port: int, data: bytes) -> None:
        """Returns once little enough is queued, or the operation has ended."""
        self.write_nowait(port, data)
        while self.queued(port) >= HIGH_WATER and not self.done:
            await _next(self._waiting_for_ports)

    def queued(self, port: int) -> int:
        return self._stream.port(port).queued

    def end(self, port: int) -> None:
        self._endpoint.end(self._stream.port(port))
        self._carrier.flush_soon()

    def send(self, message: Any) -> None:
        self.write_nowait(0, encode(message))

    def hurry(self) -> None:
        """Send what has been written now, unless other calls are under way that could share its packet."""
        if len(self._carrier.calls) == 1:
            self._carrier.flush()

    def can_read(self, port: int) -> bool:
        """Safe to ask from any thread."""
        return self._stream.has_data(port)

    async def read(self, port: int) -> bytes:
        """The next chunk, or `b""` at the end."""
        source = self._stream.port(port)
        while (data := self._endpoint.read(source)) is None and not self.done:
            await _next(self._waiting_for_ports)
        if data and not source.owed:  # Credit has been granted.
            self._carrier.flush_soon()
        if not data and self._cut_short and self._error and not source.ended:
            raise self._error
        return data or b""

    def on_data(self, port: int, callback: Callable[[bytes], None] | None) -> None:
        """Hand each chunk, and then `b""`, to `callback` as it arrives. `None` pauses that."""
        if callback is None:
            self._handlers.pop(port, None)
        else:
            self._handlers[port] = callback
            self._hand_over(self._stream.port(port))
            self._carrier.flush_soon()

    async def events(self) -> AsyncIterator[Any]:
        """What the operation sends before its outcome."""
        self._listening = True
        while True:
            self._parse()
            self._carrier.flush_soon()
            if self._events:
                event, cost = self._events.popleft()
                self._unread -= cost
                yield event
            elif self.done:
                return
            else:
                await _next(self._waiting_for_ports)

    async def result(self) -> Any:
        if self._unread >= _MAX_UNREAD:
            self._parse(keep=self._listening)
            self._carrier.flush_soon()
        self.hurry()
        while not self.done:
            await _next(self._waiting_for_end)
        if self._error is not None:
            raise self._error
        return self._value

    def cancel(self) -> None:
        """Ask the operation to stop. `result` still tells how it ended."""
        if not self.done:
            self._endpoint.cancel(self._stream)
            self._carrier.flush_soon()

    def abandon(self) -> None:
        """Cancel, and do not wait for the end on leaving."""
        self._abandoned = True
        self.discard()

    async def wait(self, patience: float) -> None:
        """Wait for the end even if the task is cancelled, but not for a link that is down: that delivers later."""
        with anyio.move_on_after(patience, shield=True):
            await self.until_done_or_down()

    async def until_done_or_down(self) -> None:
        while not (self.done or self._abandoned) and self._carrier.up:
            await _next(self._waiting_for_end)

    def wake(self) -> None:
        _wake(self._waiting_for_end)
        _wake(self._waiting_for_ports)

    def fail(self, error: BaseException) -> None:
        """End it from this side: the link is lost, or the host's answer makes no sense."""
        if not self.done:
            self._cut_short = True
            self._endpoint.abort(self._stream)
            self._carrier.flush_soon()
            self._settle(None, error)

    def discard(self) -> None:
        """Cancel, and throw away what still arrives, so that nothing holds the operation back."""
        self.cancel()
        self._discarding = True
        for port in list(self._stream.ports.values()):
            self._notify(port)

    def _notify(self, port: Port | None) -> None:
        if port is None:
            if not self.done:
                self._parse()
            if not self.done:
                self.fail(_nonsense("it ended with no outcome"))
        elif port.number == 0:
            self._parse(keep=not self._discarding and (self._listening or not self._waiting_for_end))
        elif port.number in self._handlers:
            self._hand_over(port)
        elif self._discarding:
            while self._endpoint.read(port):
                pass
        if self._waiting_for_ports:
            _wake(self._waiting_for_ports)

    def _hand_over(self, port: Port) -> None:
        try:
            while (callback := self._handlers.get(port.number)) is not None:
                data = self._endpoint.read(port)
                if data is None and not self.done:
                    return
                if not data:
                    del self._handlers[port.number]
                callback(data or b"")
        except Exception as error:
            self._handlers.pop(port.number, None)
            self.fail(error)

    def _parse(self, keep: bool = True) -> None:
        """Unread events hold the operation back, unless nobody is going to read them."""
        port = self._stream.port(0)
        try:
            while not self.done:
                full = self._unread >= _MAX_UNREAD and not self._stream.closed
                if full and keep:
                    return
                if (body := self._records.next()) is None:
                    if not (data := self._endpoint.read(port)):
                        return
                    self._records.feed(data)
                    continue
                message = parse(body, codec.loads)
                if "value" in message:
                    self._settle(message["value"], None)
                elif "error" in message:
                    self._settle(None, _from_wire(message["error"]))
                elif not full:
                    cost = _EVENT_COST + len(body)
                    self._events.append((message["event"], cost))
                    self._unread += cost
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError, WireError) as error:
            self.fail(_nonsense(f"{type(error).__name__}: {error}"))

    def _settle(self, value: Any, error: BaseException | None) -> None:
        self._value, self._error, self.done = value, error, True
        self._carrier.calls.discard(self)
        self._endpoint.forget(self._stream)  # so that a helper which sends more fills no buffer
        for number in list(self._handlers):
            self._hand_over(self._stream.port(number))
        self.wake()


def _next(waiting: list[asyncio.Future[None]]) -> asyncio.Future[None]:
    if waiting and waiting[-1].cancelled():
        waiting.pop()
    future = asyncio.get_running_loop().create_future()
    waiting.append(future)
    return future


def _wake(waiting: list[asyncio.Future[None]]) -> None:
    while waiting:
        future = waiting.pop()
        if not future.done():
            future.set_result(None)


def _nonsense(why: str) -> OperationError:
    return OperationError("BAD_REPLY", f"the host's reply is not valid ({why[:200]})")


def _from_wire(failure: dict[str, Any]) -> Exception:
    code, message = str(failure["code"]), str(failure["message"])
    number = getattr(errno, failure.get("errno") or "", None)
    if not isinstance(number, int):
        return (SandboxUnavailableError if code == "SANDBOX_UNAVAILABLE" else OperationError)(code, message)
    path = failure.get("path")
    error = OSError(number, message) if path is None else OSError(number, message, str(path))
    vars(error)["code"] = code
    return error
