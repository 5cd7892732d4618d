"""Lets blocking code, in a thread of its own, talk on a call's port."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

import anyio

from ptc_ssh.errors import OperationError
from ptc_ssh.link.call import Call
from remote_bootstrap.failures import Failure
from remote_bootstrap.files.parcels import Channel

_CHUNKS_AT_ONCE = 8  # Each visit to the loop costs two switches of threads.


class _Bridge:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._stopped = False
        self._pending: Future[Any] | None = None
        self._fetched: deque[bytes] = deque()

    def can_read(self) -> bool:
        return bool(self._fetched) or self._call.can_read(1)

    def read(self) -> bytes:
        if self._stopped or not self._fetched:
            self._wait(self._fetch)
        return self._fetched.popleft()

    def write(self, data: bytes) -> None:
        if self._call.done:
            raise EOFError
        self._wait(lambda: self._call.write(1, data))

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._pending:
                self._pending.cancel()

    async def _fetch(self) -> None:
        self._fetched.append(await self._call.read(1))
        while len(self._fetched) < _CHUNKS_AT_ONCE and self._call.can_read(1):
            self._fetched.append(await self._call.read(1))

    def _wait[T](self, start: Callable[[], Coroutine[Any, Any, T]]) -> T:
        with self._lock:
            if self._stopped:
                raise CancelledError
            self._pending = pending = asyncio.run_coroutine_threadsafe(start(), self._loop)
        return pending.result()


async def run_on_port(call: Call, work: Callable[[Channel], None]) -> Any:
    """Run `work`, then give the call's result. If cancelled, this waits until `work` has cleaned up."""
    bridge = _Bridge(call)
    # Not the loop's shared pool: long transfers would keep it from the name lookup that a reconnection needs.
    pool = ThreadPoolExecutor(1, "ptc-ssh-transfer")
    running = asyncio.wrap_future(pool.submit(work, Channel(bridge.read, bridge.write, bridge.can_read)))
    pool.shutdown(wait=False)
    try:
        await asyncio.wait([running])  # `shield` would log how the work fails once it is stopped.
        running.result()
    except EOFError:
        await call.result()  # which raises the cause, if the host has one
        raise OperationError("FS_BAD_TRANSFER", "the host ended the transfer before it was complete") from None
    except Failure as failure:
        raise OperationError(failure.code, failure.message) from None
    finally:
        bridge.stop()
        if not running.done():
            with anyio.CancelScope(shield=True):
                await asyncio.gather(running, return_exceptions=True)
    return await call.result()
