"""Running work on an event loop in another thread. Whoever stops waiting cancels the work, and waits for its end."""

import asyncio
import atexit
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from ptc_ssh.backend import Backend
from ptc_ssh.tools.threads import current_call, outlast

type Work[T] = Callable[[], Coroutine[Any, Any, T]]

_POLL_S = 0.05

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_inherited: set[asyncio.AbstractEventLoop | None] = set()
_open: set[Backend] = set()


def background_loop() -> asyncio.AbstractEventLoop:
    """The process's one loop for blocking callers. It runs between their calls too, which keeps links alive."""
    global _loop
    with _lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="ptc-ssh-loop", daemon=True).start()
        return _loop


def close_at_exit(backend: Backend) -> None:
    """For a backend on the background loop. Left open, its processes would last until the host's lease ran out."""
    _open.add(backend)
    backend.on_connection(lambda event: _open.discard(backend) if event.state == "closed" else None)


def runs_here(loop: asyncio.AbstractEventLoop) -> bool:
    return asyncio._get_running_loop() is loop


class _Job[T]:
    """A task of `loop`, in the caller's context."""

    _task: asyncio.Task[None]
    _value: T

    def __init__(self, loop: asyncio.AbstractEventLoop, work: Work[T], on_done: Callable[[], object]) -> None:
        if loop in _inherited:
            raise RuntimeError("a backend cannot be used across a fork; connect again in this process")
        self.done = False
        self._error: BaseException | None = None
        self._loop = loop
        loop.call_soon_threadsafe(self._start, work, on_done)

    def cancel(self) -> None:
        self._loop.call_soon_threadsafe(lambda: self._task.cancel())

    def result(self) -> T:
        if self._error is not None:
            raise self._error
        return self._value

    def _start(self, work: Work[T], on_done: Callable[[], object]) -> None:
        # Eager, so that no cancellation can come before `_run` is there to catch it.
        self._task = asyncio.Task(self._run(work, on_done), loop=self._loop, eager_start=True)

    async def _run(self, work: Work[T], on_done: Callable[[], object]) -> None:
        try:
            self._value = await work()
        except BaseException as error:
            self._error = error
        self.done = True
        on_done()


def block_on[T](loop: asyncio.AbstractEventLoop, work: Work[T], *, cleanup: bool = False) -> T:
    """Ctrl-C cancels `work`. In a tool's body so does the end of that call, unless `work` is `cleanup`."""
    call, running = None if cleanup else current_call.get(), threading.Lock()
    running.acquire()
    job = _Job(loop, work, running.release)
    try:
        while not running.acquire(timeout=_POLL_S if call else -1):
            if call and call.cancelled:
                raise asyncio.CancelledError
    except BaseException:
        if not cleanup:
            job.cancel()
        if not job.done:
            running.acquire()  # A second Ctrl-C gets out of this.
        raise
    return job.result()


async def await_on[T](loop: asyncio.AbstractEventLoop, work: Work[T]) -> T:
    here = asyncio.get_running_loop()
    if here is loop:
        return await work()
    done: asyncio.Future[None] = here.create_future()
    job = _Job(loop, work, lambda: here.call_soon_threadsafe(done.set_result, None))
    await outlast(done, job.cancel)
    return job.result()


@atexit.register
def _close_all() -> None:
    async def close() -> None:
        await asyncio.gather(*(backend.aclose() for backend in list(_open)), return_exceptions=True)

    if _open:
        block_on(background_loop(), close, cleanup=True)


def _leave_to_parent() -> None:
    """The loop's thread is not forked, and a child must not close its parent's links."""
    global _lock, _loop
    _inherited.add(_loop)
    _lock, _loop = threading.Lock(), None
    _open.clear()


os.register_at_fork(after_in_child=_leave_to_parent)
