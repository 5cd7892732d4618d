"""The work that a session has under way, so that a caller or the session's end can stop it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from ptc_ssh.runtime.types import Cancellation
from ptc_ssh.tools.threads import outlast

Stop = Callable[[str], object]


class Activity:
    def __init__(self) -> None:
        self._stops: set[Stop] = set()
        self._quiet = asyncio.Event()
        self._closing: asyncio.Task[None] | None = None

    @property
    def closed(self) -> bool:
        return self._closing is not None

    @asynccontextmanager
    async def track(self, stop: Stop, cancellation: Cancellation | None) -> AsyncIterator[None]:
        """Within the block, `stop` is called with a reason if `cancellation` fires or the session closes."""
        watcher = None
        if self._closing:
            stop("the session was closed")
        elif cancellation and cancellation.reason is not None:
            stop(cancellation.reason)
        elif cancellation:
            watcher = asyncio.create_task(_watch(cancellation, stop))
        self._stops.add(stop)
        try:
            yield
        finally:
            self._stops.remove(stop)
            if self._closing and not self._stops:
                self._quiet.set()
            if watcher:
                watcher.cancel()
                await asyncio.wait([watcher])

    async def close(self, release: Callable[[], Awaitable[None]]) -> None:
        """Stop everything, wait for it, and `release` once. A cancellation is let through only after that."""
        if self._closing is None:
            self._closing = asyncio.create_task(self._close(release))
        await outlast(self._closing)

    async def _close(self, release: Callable[[], Awaitable[None]]) -> None:
        for stop in list(self._stops):
            stop("the session was closed")
        if self._stops:
            await self._quiet.wait()
        await release()


async def _watch(cancellation: Cancellation, stop: Stop) -> None:
    await cancellation.wait()
    stop(cancellation.reason or "")
