"""Threads for operations. Quick ones take turns on one thread, and none waits more than a moment for another."""

from __future__ import annotations

import _thread
import time
from collections import deque

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

QUICK_S = 0.002
_MAX_IDLE = 8


class Workers:
    """Threads that fight for the interpreter take twice the time, so a job that proves slow is passed by just one.

    If that proves slow too, then until no job waits, exactly one thread is on its way to them. It calls the next
    before it starts work.
    """

    def __init__(self) -> None:
        self._lock = _thread.allocate_lock()
        self._jobs: deque[Callable[[], None]] = deque()
        self._idle: list[_thread.LockType] = []
        self._summoned = self._spreading = self._passing = False
        self._latest: object = None
        self._latest_began = 0.0

    @property
    def backlogged(self) -> bool:
        return bool(self._jobs)

    def submit(self, job: Callable[[], None]) -> None:
        """For a job that lasts."""
        with self._lock:
            self._jobs.append(job)
            self._spreading = True
            self._summon()

    def queue(self, job: Callable[[], None]) -> None:
        """For a job that may be quick. Call `attend` next, and again every `QUICK_S` while `backlogged`."""
        self._jobs.append(job)

    def attend(self) -> None:
        if self._jobs:
            with self._lock:
                if self._latest is not None and self._jobs and time.monotonic() - self._latest_began >= QUICK_S:
                    self._spreading |= self._passing
                    self._latest, self._passing = None, True
                if self._latest is None or self._spreading:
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
                if self._latest is alarm:
                    self._latest, self._passing = None, False
                job = self._jobs.popleft() if self._jobs and (self._spreading or self._latest is None) else None
                if job is not None:
                    self._latest, self._latest_began = alarm, time.monotonic()
                    if not self._jobs:
                        self._spreading = self._passing = False
                    elif self._spreading:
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
