"""Keeps the calls of one program, or of one batch, in order.

- Calls start in submission order, and each is classified just before it starts.
- Parallel calls overlap, up to a limit. An exclusive one runs alone, from its hooks to its commit.
- Calls commit in submission order, however their bodies finish.

`_advance` makes every move that the state allows, without waiting, so calls that can start together share a packet.
"""

import asyncio
import contextvars
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any

from ptc_ssh.tools.execution import Execution
from ptc_ssh.tools.threads import outlast

_MAX_WAITING = 256
"""Finished calls that may wait behind a slow one. Direct calls are not held to the runtime's cap on pending calls."""


class Scheduler:
    def __init__(self, limit: int, on_commit: Callable[[Execution], None] | None = None, eager: bool = False) -> None:
        """With `eager`, a call starts inside `submit`, so one that never waits is answered in the same turn."""
        self._limit = limit
        self._eager = eager
        self._on_commit = on_commit
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._reviewer: asyncio.Task[None] | None = None
        self._queued: deque[Execution] = deque()
        self._uncommitted: deque[Execution] = deque()
        self._running = 0
        self._relayed = 0
        """Uncommitted calls whose results pass through here. A direct result would overtake them."""
        self._exclusive = self._consulting = self._stopped = self._advancing = False
        self._idle: asyncio.Future[None] | None = None

    def submit(self, call: Execution) -> None:
        if self._stopped:
            call.drop()
        else:
            self._queued.append(call)
            self._advance()

    def stop(self, reason: str = "cancelled by the caller") -> None:
        """Drop the queued calls, which leave no events, and cancel the running ones."""
        if not self._stopped:
            self._stopped = True
            while self._queued:
                self._queued.popleft().drop()
            for call in self._uncommitted:
                if not call.finished:
                    call.interrupt(reason)

    async def drain(self) -> None:
        """Wait until every call has committed. Cancelling this stops them, and still waits."""
        if not self._uncommitted:
            return
        try:
            self._idle = self._loop.create_future()
            await self._idle
        except asyncio.CancelledError:
            self.stop()
            if self._uncommitted:
                self._idle = self._loop.create_future()
                await outlast(self._idle)
            raise

    def _advance(self) -> None:
        if self._advancing:
            return
        self._advancing = True
        try:
            while self._commit_next() or self._start_next():
                pass
        finally:
            self._advancing = False
        if self._idle and not self._uncommitted and not self._idle.done():
            self._idle.set_result(None)

    def _commit_next(self) -> bool:
        if not self._uncommitted or not self._uncommitted[0].finished or self._reviewer:
            return False
        if review := self._uncommitted[0].commit():
            self._reviewer = asyncio.Task(self._review(review), loop=self._loop, context=self._context.copy())
        else:
            self._retire()
        return True

    def _start_next(self) -> bool:
        if not self._queued or self._consulting or self._exclusive or self._running >= self._limit:
            return False
        if len(self._uncommitted) - self._running >= _MAX_WAITING:
            return False
        if not self._queued[0].is_parallel():
            if self._uncommitted:
                return False
            self._exclusive = True
        call = self._queued.popleft()
        self._uncommitted.append(call)
        self._running += 1
        self._consulting = call.begin()
        work = self._run(call, self._consulting)
        asyncio.Task(work, loop=self._loop, context=self._context.copy(), eager_start=self._eager)
        return True

    async def _run(self, call: Execution, consults: bool) -> None:
        call.task = asyncio.current_task()
        try:
            try:
                if consults and not call.ctx.cancelled:
                    await call.consult()
                call.route(may_be_direct=not self._relayed)
            finally:
                self._relayed += not call.direct
                if consults:
                    self._consulting = False
                    if self._queued:
                        self._loop.call_soon(self._advance)  # not at once, or the next body would begin before this
            await call.run()
        finally:
            call.task, call.finished = None, True
            self._running -= 1
            self._advance()

    async def _review(self, review: Coroutine[Any, Any, None]) -> None:
        try:
            await review
        finally:
            self._reviewer = None
            self._retire()
            self._advance()

    def _retire(self) -> None:
        call = self._uncommitted.popleft()
        self._relayed -= not call.direct
        self._exclusive = False
        if self._on_commit:
            self._on_commit(call)
