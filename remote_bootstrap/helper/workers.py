"""Threads for operations. No operation waits for another to end, and a burst of quick ones shares a few threads."""

from __future__ import annotations

import _thread
from collections import deque

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

_MAX_IDLE = 8


class Workers:
    """While jobs wait, exactly one thread is on its way to them; it calls the next before it starts work."""

    def __init__(self) -> None:
        self._lock = _thread.allocate_lock()
        self._jobs: deque[Callable[[], None]] = deque()
        self._idle: list[_thread.LockType] = []
        self._summoned = False

    def submit(self, job: Callable[[], None]) -> None:
        with self._lock:
            self._jobs.append(job)
            self._summon()

    def _summon(self) -> None:
        if self._summoned or not self._jobs:
            return
        if self._idle:
            self._idle.pop().release()
        else:
            try:
                _thread.start_new_thread(self._work, ())
            except RuntimeError:
                return  # At the host's limit on threads, the job waits for one that finishes.
        self._summoned = True

    def _work(self) -> None:
        alarm = _thread.allocate_lock()
        alarm.acquire()
        summoned = True
        while True:
            with self._lock:
                if summoned:
                    self._summoned = summoned = False
                job = self._jobs.popleft() if self._jobs else None
                if job is not None:
                    self._summon()
                elif len(self._idle) < _MAX_IDLE:
                    self._idle.append(alarm)
                else:
                    return
            if job is None:
                summoned = alarm.acquire()
            else:
                job()
                del job
