"""A Python program's end of its control channel.

No thread reads it. Every event loop that makes a call watches the descriptors, and whichever wakes first hands each
reply to the loop that waits for it. So a call costs no thread switch, and the program can fork safely.
"""

from __future__ import annotations

import asyncio
import collections
import json
import os
import threading
import weakref

from remote_bootstrap.descriptors import read_ready, readable, write_all
from remote_bootstrap.wire.records import RecordReader, parse, record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

CONTROL = 7
DIRECT = 8
"""Read-only, from the helper: the start of the run, then the results of tools that ran on this host."""

_CALL = b'{"type":"call","id":%d,%b}'
_CALL_OVERHEAD = len(_CALL) + 20
_BATCH = 16  # so that the client is at work on the first calls while the program makes the rest

# Bound now, since a program may patch the json module.
_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
_from_json = json.JSONDecoder().raw_decode


def encode(value: Any) -> bytes:
    return _to_json(value).encode()


def decode(data: bytes | bytearray) -> Any:
    return _from_json(data.decode())[0]


class CallRefused(Exception):
    """This call cannot be sent."""


class Channel:
    def __init__(self) -> None:
        self.max_calls = 0
        self.max_bytes = 0
        self.forked = False
        self._lock = threading.Lock()
        self._readers = {fd: RecordReader(2**32) for fd in (CONTROL, DIRECT)}
        self._watching: weakref.WeakSet[asyncio.AbstractEventLoop] = weakref.WeakSet()
        self._queue: collections.deque[tuple[asyncio.Future[Any], bytes]] = collections.deque()
        self._pending: dict[int, tuple[asyncio.Future[Any], int]] = {}
        self._pending_bytes = 0
        self._last_id = 0
        self._flushing: asyncio.AbstractEventLoop | None = None
        for fd in self._readers:
            os.set_blocking(fd, False)
            os.set_inheritable(fd, False)
        os.register_at_fork(after_in_child=self._leave)
        write_all(CONTROL, record(b'{"type":"ready"}'))

    def wait_for(self, fd: int) -> Any:
        """Block until the next record on `fd`. For the start of a run, when no loop reads yet."""
        while True:
            body = self._readers[fd].next()
            if body is not None:
                return decode(body)
            readable([fd], None)
            self._fill(fd)

    def call(self, fields: bytes) -> asyncio.Future[Any]:
        """Queue a call. The future gives its reply frame."""
        if self.forked:
            raise CallRefused("it cannot be called from a child process; call it from the main program or a thread")
        if len(fields) + _CALL_OVERHEAD > self.max_bytes:
            raise CallRefused(f"its arguments are over the limit of {self.max_bytes} bytes; pass a file's path instead")
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        with self._lock:
            if loop not in self._watching:
                self._watching.add(loop)
                for fd in self._readers:
                    loop.add_reader(fd, self._receive, fd, loop)
            self._queue.append((future, fields))
            if not self._pending or len(self._queue) == _BATCH:
                self._send_queued()
            elif self._flushing is not loop:
                # A lone call or a full batch goes at once, and the others of this turn of the loop in one write.
                self._flushing = loop
                loop.call_soon(self._flush)
        return future

    def finish(self, done: bytes) -> NoReturn:
        self._lock.acquire()  # for good: no thread may send anything after this frame
        write_all(CONTROL, record(done))
        os._exit(0)

    def _flush(self) -> None:
        with self._lock:
            self._flushing = None
            self._send_queued()

    def _send_queued(self) -> None:
        frames = []
        queue, pending = self._queue, self._pending
        while queue and len(pending) < self.max_calls:
            future, fields = queue[0]
            size = len(fields) + _CALL_OVERHEAD
            if self._pending_bytes + size > self.max_bytes:
                break
            queue.popleft()
            if not future.cancelled():
                self._last_id += 1
                self._pending_bytes += size
                pending[self._last_id] = future, size
                frames.append(record(_CALL % (self._last_id, fields)))
        if frames:
            write_all(CONTROL, b"".join(frames))

    def _receive(self, fd: int, here: asyncio.AbstractEventLoop) -> None:
        with self._lock:
            self._fill(fd)
            for body in iter(self._readers[fd].next, None):
                reply = parse(body, decode)
                future, size = self._pending.pop(reply["id"])
                self._pending_bytes -= size
                loop = future.get_loop()
                if loop is here:
                    _settle(future, reply)
                    continue
                try:
                    loop.call_soon_threadsafe(_settle, future, reply)
                except RuntimeError:
                    pass  # its loop has closed, so nobody waits
            if self._queue:
                self._send_queued()

    def _fill(self, fd: int) -> None:
        data = read_ready(fd)
        if data:
            self._readers[fd].feed(data)
        elif data is not None:
            os._exit(1)  # the helper has let go of this run

    def _leave(self) -> None:
        """A forked child shares the descriptors, and must neither take replies nor send frames."""
        if not self.forked:
            self.forked = True
            for fd in self._readers:
                os.close(fd)


def _settle(future: asyncio.Future[Any], reply: Any) -> None:
    if not future.done():
        future.set_result(reply)
