"""The residents behind programs. A template forks keepers, and a keeper looks after one program at a time.

A keeper forks each program's process before it is needed, watches its memory, and adopts and kills whatever it leaves.
Neither ever holds a program's text, a result or the link's secret.
"""

from __future__ import annotations

import gc
import os
import signal
import socket

from remote_bootstrap import boot, descriptors, linux
from remote_bootstrap.processes import inside, messages, tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

PROGRAM_FDS = (1, 2, 7, 8)
_MEMORY_POLL_S = 0.01


def main(control: socket.socket, argv: list[str] | None, env: dict[str, str]) -> None:
    """Programs run `argv`, or without one our Python runner."""
    os.environ.clear()
    os.environ.update(env)
    if argv is None:
        boot.resolve("programs.python_main.prepare")()
        run = boot.resolve("programs.python_main.main")
        linux.return_freed_memory()  # Every page is one more for each program to map, and to unmap at its end.
        gc.freeze()  # Collections in a program then leave the pages that it shares alone.
    else:
        run = lambda: inside.execute(argv[0], argv, env)  # noqa: E731
    ended = inside.watch_children()
    keepers: set[int] = set()
    while True:
        if ended in descriptors.readable((control.fileno(), ended), None):
            os.read(ended, 4096)
            if any(_reap_keepers(keepers)):  # A keeper was killed, and its program has fallen to us.
                tree.kill(lambda: _orphans(keepers))
            continue
        order, fds = messages.next_order(control)
        if order is None:
            return tree.kill(lambda: _orphans(set()))
        pid = 0 if order == "be a keeper" else os.fork()
        if pid == 0:
            try:
                _Keeper(run, fds[0]).serve()
            finally:
                os._exit(0)
        keepers.add(pid)
        descriptors.close_all(fds)


def _reap_keepers(keepers: set[int]) -> list[int]:
    statuses: dict[int, int] = {}
    tree.reap(statuses.__setitem__)
    keepers -= statuses.keys()
    return list(statuses.values())


def _orphans(keepers: set[int]) -> list[int]:
    _reap_keepers(keepers)
    found = tree.descendants([os.getpid()])
    return list(set(found) - keepers - set(tree.descendants(keepers)))


def _rehearse_ending() -> None:
    """After a fork, the first write to each page faults. This takes those faults before a result waits for them."""
    os.kill(os.getpid(), signal.SIGCHLD)
    try:
        os.waitpid(os.getpid(), os.WNOHANG)
    except ChildProcessError:
        tree.kill(list)


class _Keeper:
    def __init__(self, run: Callable[[], Any], fd: int) -> None:
        self._run = run
        self._helper = socket.socket(fileno=fd)
        descriptors.keep_only({fd: fd})
        linux.adopt_orphans()
        self._ended = inside.watch_children()
        self._pid = 0
        self._status: int | None = None

    def serve(self) -> None:
        while True:
            order, fds = messages.next_order(self._helper)
            if order is None:
                return
            if order[0] == "prepare":  # Any other was meant for a program that has ended since.
                self._fork(fds)
                _rehearse_ending()
                word = self._watch()
                self._clear()
                messages.report(self._helper, word, self._status or 0)

    def _fork(self, fds: list[int]) -> None:
        self._pid, self._status = os.fork(), None
        if self._pid == 0:
            try:
                inside.become_child(dict(zip(PROGRAM_FDS, fds)), fds[-1] if len(fds) > len(PROGRAM_FDS) else None)
                linux.die_with_parent()
                linux.forbid_inspection(False)
                signal.signal(signal.SIGINT, signal.default_int_handler)
                self._run()
            except BaseException as error:
                os.write(2, f"the program's process failed: {error}\n".encode(errors="replace"))
            finally:
                os._exit(1)
        descriptors.close_all(fds)

    def _watch(self) -> str:
        limit = None
        while True:
            ready = descriptors.readable((self._helper.fileno(), self._ended), limit and _MEMORY_POLL_S)
            if self._ended in ready:
                os.read(self._ended, 4096)
                self._reap()
                if self._status is not None:
                    return "exited"
            if self._helper.fileno() in ready:
                order, _ = messages.next_order(self._helper)
                if order is None or order[0] == "kill":
                    return "killed"
                limit = order[1]
            if limit and self._own_memory() > limit:
                return "memory"

    def _own_memory(self) -> int:
        try:
            with open(f"/proc/{self._pid}/statm", "rb", buffering=0) as file:
                _, resident, shared = map(int, file.read().split()[:3])
        except OSError:
            return 0
        return (resident - shared) * os.sysconf("SC_PAGE_SIZE")

    def _reap(self) -> bool:
        return tree.reap(self._child_ended)

    def _child_ended(self, pid: int, status: int) -> None:
        if pid == self._pid and self._status is None:
            self._status = status

    def _clear(self) -> None:
        if self._status is None:
            tree.signal_all([-self._pid, self._pid], signal.SIGKILL)
            self._status = os.waitpid(self._pid, 0)[1]
        tree.kill(lambda: tree.descendants([os.getpid()]) if self._reap() else [])
