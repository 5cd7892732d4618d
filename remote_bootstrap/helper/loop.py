"""The helper's event loop. It only moves bytes between descriptors that never block.

One lock guards the loop, the link and every stream. Callbacks run with it held; operations take it briefly.
"""

from __future__ import annotations

import selectors
import threading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable


class Loop:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        # epoll and kqueue see a change that another thread makes while this one waits.
        self._selector = selectors.DefaultSelector()
        self._readers: dict[int, Callable[[], None]] = {}
        self._writers: dict[int, Callable[[], None]] = {}

    def when_readable(self, fd: int, callback: Callable[[], None] | None) -> None:
        self._watch(self._readers, fd, callback)

    def when_writable(self, fd: int, callback: Callable[[], None] | None) -> None:
        self._watch(self._writers, fd, callback)

    def forget(self, fd: int) -> None:
        self.when_readable(fd, None)
        self.when_writable(fd, None)

    def run_once(self, timeout: float, after: Callable[[], None]) -> None:
        ready = self._selector.select(timeout)
        with self.lock:
            for key, events in ready:
                if events & selectors.EVENT_READ and key.fd in self._readers:
                    self._readers[key.fd]()
                if events & selectors.EVENT_WRITE and key.fd in self._writers:
                    self._writers[key.fd]()
            after()

    def _watch(self, table: dict[int, Callable[[], None]], fd: int, callback: Callable[[], None] | None) -> None:
        if (callback is None) != (fd in table):
            return
        before = self._events(fd)
        if callback is None:
            del table[fd]
        else:
            table[fd] = callback
        events = self._events(fd)
        if not before:
            self._selector.register(fd, events)
        elif events:
            self._selector.modify(fd, events)
        else:
            self._selector.unregister(fd)

    def _events(self, fd: int) -> int:
        return selectors.EVENT_READ * (fd in self._readers) | selectors.EVENT_WRITE * (fd in self._writers)
