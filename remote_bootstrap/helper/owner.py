"""What one session holds on the host, all of which goes when it closes."""

from __future__ import annotations

import os
import threading

from remote_bootstrap.failures import Cancelled
from remote_bootstrap.processes import tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Hashable, TypeVar

    from remote_bootstrap.helper.call import Call

    T = TypeVar("T")

_TAGS_PER_OWNER = 2**32


class Owner:
    def __init__(self, spill_folder: str, grace: float) -> None:
        self.grace = grace
        self._spill_prefix = os.path.join(spill_folder, os.urandom(4).hex() + "-")
        # Random, so that no other session or helper on the host marks its processes with the same numbers.
        first = (int.from_bytes(os.urandom(4), "big") // 8 + 1) * _TAGS_PER_OWNER
        self.tags = range(first, first + _TAGS_PER_OWNER)
        self._unused_tags = iter(self.tags)
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._calls: set[Call] = set()
        self._state: dict[Hashable, Any] = {}
        self._warnings: list[Callable[[], object]] = []
        self._closers: list[Callable[[], object]] = []
        self._closed = self._has_processes = False

    def state(self, key: Hashable, factory: Callable[[], T]) -> T:
        with self._lock:
            if key not in self._state:
                self._state[key] = factory()
            value: T = self._state[key]
            return value

    def before_close(self, warning: Callable[[], object]) -> None:
        """Runs just before the owner's processes get SIGTERM, for one that needs to be told in another way."""
        self._warnings.append(warning)

    def on_close(self, closer: Callable[[], object]) -> None:
        """Closers run last in, first out, once the owner's calls and processes have ended."""
        self._closers.append(closer)

    def new_tag(self) -> int:
        """A number that marks one command's whole tree."""
        self._has_processes = True
        return next(self._unused_tags)

    def new_spill(self) -> tuple[int, str]:
        """A new private file that the tools can read, and its path."""
        self.state("spills", lambda: self.on_close(self._remove_spills))
        path = self._spill_prefix + os.urandom(6).hex() + ".log"
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), path

    def admit(self, call: Call) -> None:
        with self._lock:
            if self._closed:
                raise Cancelled
            self._calls.add(call)

    def release(self, call: Call) -> None:
        with self._lock:
            self._calls.discard(call)
            if self._closed:
                self._changed.notify_all()

    def close(self, patience: float) -> None:
        with self._lock:
            self._closed = True
            for call in self._calls:
                call.cancel()
            self._changed.wait_for(lambda: not self._calls, patience)
        _run_all(self._warnings)
        if self._has_processes:
            tree.end(self._processes, self.grace)
        _run_all(self._closers)

    def _processes(self) -> list[int]:
        return tree.tagged(self.tags)

    def _remove_spills(self) -> None:
        with os.scandir(os.path.dirname(self._spill_prefix)) as entries:
            for entry in entries:
                if entry.path.startswith(self._spill_prefix):
                    os.unlink(entry.path)


def _run_all(steps: list[Callable[[], object]]) -> None:
    while steps:
        try:
            steps.pop()()
        except Exception:  # One failure must not keep the rest from being cleaned up.
            continue
