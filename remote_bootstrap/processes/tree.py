"""Finding and ending all that a command started.

Each command inherits a tag: a soft `RLIMIT_LOCKS`, which Linux no longer uses. Unlike a process group or a variable, it
survives `setsid`, double forks and `env -i`.
"""

from __future__ import annotations

import _thread
import os
import resource
import signal
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterable

_RLIMIT_LOCKS = 10
_ZOMBIE = b"Z"
_GONE = -2
_MAX_LOOKS = 20
KILL_PATIENCE_S = 5
"""A process that is stuck in the kernel is given up on after this long."""


def set_own_tag(tag: int) -> None:
    try:
        if sys.platform == "linux":
            resource.setrlimit(_RLIMIT_LOCKS, (tag, resource.getrlimit(_RLIMIT_LOCKS)[1]))
    except (OSError, ValueError):  # Under a hard limit, only process groups are left to go by.
        pass


def tag_of(pid: int) -> int:
    try:
        return resource.prlimit(pid, _RLIMIT_LOCKS)[0] if sys.platform == "linux" else -1
    except ProcessLookupError:
        return _GONE
    except OSError:
        return -1


def everyone() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()] if sys.platform == "linux" else []


def _group_by_tag() -> dict[int, list[int]]:
    by_tag: dict[int, list[int]] = {}
    seen: set[int] = set()
    for _ in range(_MAX_LOOKS):
        unseen = [pid for pid in everyone() if pid not in seen]
        for pid in unseen:
            by_tag.setdefault(tag_of(pid), []).append(pid)
        if not by_tag.pop(_GONE, None):  # One that has gone since the listing may have left a child that is not in it.
            break
        seen.update(unseen)
    return by_tag


class _Census:
    """Callers that ask at the same time share one look at the processes."""

    def __init__(self) -> None:
        self._lock = _thread.allocate_lock()
        self._taken_at = 0.0
        self._by_tag: dict[int, list[int]] = {}

    def __call__(self, tags: range) -> list[int]:
        asked_at = time.monotonic()
        with self._lock:
            if self._taken_at <= asked_at:
                self._taken_at, self._by_tag = time.monotonic(), _group_by_tag()
            by_tag = self._by_tag
        if len(tags) == 1:
            return by_tag.get(tags[0], [])
        return [pid for tag, pids in by_tag.items() if tag in tags for pid in pids]


tagged = _Census()


def state_and_parent(pid: int) -> tuple[bytes, int]:
    """A process that has gone counts as a zombie, and as nobody's child."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            state, parent, _ = file.read(1024).rpartition(b")")[2].split(None, 2)
    except (OSError, ValueError):
        return _ZOMBIE, -1
    return state, int(parent)


def descendants(roots: Iterable[int]) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in everyone():
        children.setdefault(state_and_parent(pid)[1], []).append(pid)
    found = [pid for root in roots for pid in children.pop(root, ())]
    for pid in found:
        found += children.pop(pid, ())
    return found


def signal_all(pids: Iterable[int], *numbers: int) -> None:
    for pid in pids:
        try:
            for number in numbers:
                os.kill(pid, number)
        except OSError:
            continue


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline, pause = time.monotonic() + seconds, 0.0005
    while not condition():
        left = deadline - time.monotonic()
        if left <= 0:
            return False
        time.sleep(min(pause, left))
        pause = min(pause * 2, 0.02)
    return True


def kill(find: Callable[[], list[int]]) -> None:
    """Again and again, since a process may fork as it is being found."""

    def none_left() -> bool:
        pids = find()
        signal_all(pids, signal.SIGKILL)
        return not pids

    wait_until(none_left, KILL_PATIENCE_S)


def end(find: Callable[[], list[int]], grace_s: float) -> bool:
    """TERM, grace, KILL. Says whether there was anything to end."""
    pids = find()
    signal_all(pids, signal.SIGTERM, signal.SIGCONT)
    if pids and not wait_until(lambda: not find(), grace_s):
        kill(find)
    return bool(pids)


def reap(ended: Callable[[int, int], None]) -> bool:
    """Pass on each child that has ended, with its wait status. Says whether any is left."""
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return False
        if not pid:
            return True
        ended(pid, status)


def end_own_tree(grace_s: float) -> None:
    """For a function that the spawner runs: end all that it started. Its children's statuses stay to be collected."""
    own, tag = os.getpid(), tag_of(0)

    def find() -> list[int]:
        return [pid for pid in tagged(range(tag, tag + 1)) if pid != own and state_and_parent(pid)[0] != _ZOMBIE]

    if tag > 0:
        end(find, grace_s)
