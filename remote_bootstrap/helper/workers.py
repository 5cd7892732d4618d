"""Threads for operations. Quick ones take turns on one thread, and none waits more than a moment for another."""

from __future__ import annotations

import _thread
import time
from collections import deque

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

QUICK_S = 0.004
_LOAN_S = 0.02
_MAX_IDLE = 8
_UNCLAIMED = -1


class Workers:
    """Threads that fight for the interpreter take twice the time, so as few as possible are at work.

    - The thread that is called for a job borrows the loop, and keeps it while jobs keep coming. They then cost no
      switch of threads. The main thread takes the loop back as soon as a job waits or proves slow.
    - A job that proves slow is passed by one more thread. If that is held up too, then until no job waits, exactly
      one thread is on its way to them. It calls the next before it starts work.
    """

    turn: Callable[[float], None]
    """Runs the loop once, waiting no longer than it is told."""

    def __init__(self) -> None:
        self._lock = _thread.allocate_lock()
        self._jobs: deque[Callable[[], None]] = deque()
        self._idle: list[_thread.LockType] = []
        self._summoned = self._spreading = self._passing = False
        self._latest: object = None
        self._latest_began = 0.0
        self._borrower: int | None = None
        self._away_since: float | None = None  # when the borrower left the loop for its jobs
        self._returned = _alarm()
        self._fault: BaseException | None = None

    @property
    def backlogged(self) -> bool:
        return bool(self._jobs)

    @property
    def in_burst(self) -> bool:
        """Whether this thread will do another job, and then a turn of the loop."""
        return bool(self._jobs) and self._has_loop

    @property
    def _has_loop(self) -> bool:
        return self._borrower == _thread.get_ident()

    def submit(self, job: Callable[[], None]) -> None:
        """For a job that lasts."""
        with self._lock:
            self._jobs.append(job)
            self._spreading = True
            self._summon()

    def queue(self, job: Callable[[], None]) -> None:
        """From the loop, for a job that may be quick."""
        self._jobs.append(job)

    def step_aside(self) -> None:
        """From a job that needs the loop to run."""
        if self._has_loop:
            with self._lock:
                if self._has_loop:  # unless the main thread was quicker
                    self._end_loan()

    def attend(self) -> bool:
        """For the main thread after each turn, and every `QUICK_S` while `backlogged`. True if it lent the loop."""
        if not self._jobs:
            return False
        with self._lock:
            if self._latest is not None and self._jobs and time.monotonic() - self._latest_began >= QUICK_S:
                self._spreading |= self._passing
                self._latest, self._passing = None, True
            if self._spreading:
                self._summon()
                return False
            if self._latest is not None or not self._summon():
                return False
            self._borrower, self._away_since = _UNCLAIMED, time.monotonic()
        while not self._returned.acquire(timeout=QUICK_S):
            with self._lock:
                if self._away_since is not None and time.monotonic() - self._away_since >= QUICK_S:
                    self._end_loan()
        if self._fault is not None:
            raise self._fault
        return True

    def _end_loan(self) -> None:
        self._borrower = self._away_since = None
        self._returned.release()

    def _summon(self) -> bool:
        if self._summoned or not self._jobs:
            return False
        if self._idle:
            self._idle.pop().release()
        else:
            try:
                _thread.start_new_thread(self._work, ())
            except RuntimeError:
                return False  # At the host's limit on threads, the job waits for one that finishes.
        self._summoned = True
        return True

    def _work(self) -> None:
        alarm, summoned = _alarm(), True
        while True:
            patience = job = None
            with self._lock:
                if summoned:
                    self._summoned = summoned = False
                    if self._borrower == _UNCLAIMED:
                        self._borrower = _thread.get_ident()
                if self._latest is alarm:
                    self._latest, self._passing = None, False
                if self._has_loop:
                    patience = self._turn_due()
                if patience is None:
                    job = self._take(alarm)
                    if job is None:
                        if len(self._idle) >= _MAX_IDLE:
                            return
                        self._idle.append(alarm)
            if patience is not None:
                self._borrowed_turn(patience)
            elif job is not None:
                job()
            else:
                summoned = alarm.acquire()

    def _borrowed_turn(self, patience: float) -> None:
        try:
            self.turn(patience)
        except BaseException as error:  # It ends the helper, as it would have on the main thread.
            self._fault = error
            self.step_aside()

    def _turn_due(self) -> float | None:
        """For the borrower: how long the loop may wait, if it is the loop's turn."""
        now, away_since = time.monotonic(), self._away_since
        if self._spreading or self._latest is not None or not (self._jobs or now - self._latest_began < _LOAN_S):
            self._end_loan()
        elif not self._jobs or (away_since is not None and now - away_since >= QUICK_S / 2):
            self._away_since = None
            return 0 if self._jobs else _LOAN_S
        elif away_since is None:
            self._away_since = now
        return None

    def _take(self, taker: object) -> Callable[[], None] | None:
        if not (self._jobs and (self._spreading or self._latest is None)):
            return None
        job = self._jobs.popleft()
        self._latest, self._latest_began = taker, time.monotonic()
        if not self._jobs:
            self._spreading = self._passing = False
        elif self._spreading:
            self._summon()
        return job


def _alarm() -> _thread.LockType:
    alarm = _thread.allocate_lock()
    alarm.acquire()
    return alarm
