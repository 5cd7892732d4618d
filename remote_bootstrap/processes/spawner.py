"""The resident that starts commands. It is confined already, so a command costs no more than outside a sandbox."""

from __future__ import annotations

import _socket as socket  # `socket` wraps each one in Python, which every command would wait for
import errno
import os

from remote_bootstrap import boot, descriptors, paths
from remote_bootstrap.processes import inside, messages, tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Sequence

_STATUS_FD = 10


def main(control: socket.socket) -> None:
    _Spawner().serve(control)


class _Spawner:
    def __init__(self) -> None:
        self._waiting: dict[int, socket.socket] = {}
        self._outliving: set[int] = set()

    def serve(self, control: socket.socket) -> None:
        ended = inside.watch_children()
        while True:
            ready = descriptors.readable((control.fileno(), ended), None)
            if ended in ready:
                os.read(ended, 4096)
                self._reap()
            if control.fileno() in ready:
                order, fds = messages.next_order(control)
                if order is None:
                    return self._wind_up(control)
                if fds:  # None arrive when this process is at its limit, and the helper then sees its socket close.
                    self._obey(order, socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, fds[0]), fds[1:])

    def _obey(self, order: tuple[Any, ...], answer: socket.socket, fds: list[int]) -> None:
        try:
            rulesets = [] if order[0] == "signal" else messages.next_permit(answer)
            if rulesets is None:
                raise OSError(errno.EMFILE, "")  # Or the order was taken back, and nobody hears this.
            fds += rulesets
            if order[0] == "start":
                return self._start(answer, fds, **order[1])
            made: Sequence[int] = ()
            if order[0] == "signal":
                _, pid, number, group = order
                if pid in self._waiting:  # Not yet reaped, so the number is still its own.
                    os.kill(-pid if group else pid, number)
            else:
                made = os.openpty() if order[0] == "terminal" else [socket.socket(order[1]).detach()]
                fds += made
            messages.report(answer, "done", 0, made)
        except OSError as error:
            messages.report(answer, "failed", error.errno or errno.EIO)
        except (ValueError, IndexError, KeyError):
            messages.report(answer, "failed", errno.EINVAL)
        finally:
            descriptors.close_all(fds)
        answer.close()

    def _start(
        self, answer: socket.socket, fds: list[int], *, what: Any, cwd: str, numbers: list[int], tag: int, outlive: bool
    ) -> None:
        """A descriptor beyond those that `numbers` places is a ruleset to enter."""
        try:
            os.chdir(cwd)
        except OSError as error:
            messages.report(answer, "no cwd", error.errno or errno.EIO)
            return answer.close()
        try:
            tree.set_own_tag(tag)
            launch: Callable[..., int] = _call if isinstance(what[0], str) else _execute
            pid = launch(*what, dict(zip(numbers, fds)), fds[-1] if len(fds) > len(numbers) else None)
        finally:
            tree.set_own_tag(0)
            os.chdir("/")
        if outlive:
            self._outliving.add(tag)
        self._waiting[pid] = answer
        messages.report(answer, "started", pid)

    def _reap(self) -> bool:
        return tree.reap(self._child_ended)

    def _child_ended(self, pid: int, status: int) -> None:
        answer = self._waiting.pop(pid, None)
        if answer is not None:
            messages.report(answer, "exited", status)
            answer.close()

    def _wind_up(self, control: socket.socket) -> None:
        """The helper has gone. Only what asked to outlive it goes on."""

        def doomed() -> list[int]:
            if not self._reap():
                return []
            leaders = [-pid for pid in self._waiting if not self._outliving]
            return leaders + [pid for pid in tree.descendants([os.getpid()]) if tree.tag_of(pid) not in self._outliving]

        tree.kill(doomed)
        if self._outliving and self._reap():
            messages.report(control, "staying")
            while self._reap():
                os.wait()


def _execute(argv: list[str], env: dict[str, str], tty: bool, fds: dict[int, int], ruleset: int | None) -> int:
    program = paths.find_program(argv[0], env.get("PATH", os.defpath))
    if ruleset is None and not tty:
        actions = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in fds.items()]
        # All signals, since glibc takes one system call to reset one that is named, and two for any other.
        return os.posix_spawn(program, argv, env, file_actions=actions, setpgroup=0, setsigdef=inside.SIGNALS)

    status, status_in = map(descriptors.lift, os.pipe())

    def child() -> None:
        told = status_in
        try:
            inside.become_child({**fds, _STATUS_FD: status_in}, ruleset)
            told = _STATUS_FD
            os.set_inheritable(told, False)
            if tty:
                import fcntl
                import termios

                fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            inside.execute(program, argv, env)
        except (OSError, ValueError) as error:
            os.write(told, b"%d" % (getattr(error, "errno", None) or errno.EINVAL))

    try:
        try:
            pid = _fork(child)
        finally:
            os.close(status_in)
        failure = os.read(status, 16)
    finally:
        os.close(status)
    if failure:
        raise OSError(int(failure), "")
    return pid


def _call(entry: str, arguments: dict[str, Any], fds: dict[int, int], ruleset: int | None) -> int:
    function = boot.resolve(entry)

    def child() -> None:
        inside.become_child(fds, ruleset)
        function(**arguments)

    return _fork(child)


def _fork(child: Callable[[], None]) -> int:
    pid = os.fork()
    if pid:
        return pid
    status = 1
    try:
        child()
        status = 0
    except SystemExit as leaving:
        status = leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
    except BaseException as error:
        os.write(2, f"{type(error).__name__}: {error}\n".encode(errors="replace"))
    finally:
        os._exit(status)
