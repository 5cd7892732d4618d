"""The helper's handle on a confined process that stays: the spawner, or a template for programs."""

from __future__ import annotations

import os
import socket
import sys
import threading

from remote_bootstrap import boot, descriptors
from remote_bootstrap.failures import Failure
from remote_bootstrap.processes import messages, spares, tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Sequence

    from remote_bootstrap.sandbox.rulesets import Ruleset

_START_PATIENCE_S = 20
_PYTHON = os.path.realpath(sys.executable)  # A virtual environment's link and settings may be in the workspace.


class Role:
    """What a resident runs. With `python`, that interpreter takes over, with `env`, once the process is confined."""

    def __init__(
        self,
        entry: str,
        arguments: dict[str, Any] | None = None,
        *,
        starts_commands: bool = False,
        python: str | None = None,
        env: dict[str, str] | None = None,
    ) -> None:
        self.entry = entry
        self.arguments = arguments or {}
        self.starts_commands = starts_commands
        self.python = python
        self.env = env or {}


class Resident:
    """It is of use after `boot`. It ends what it started, and then itself, when its socket closes."""

    def __init__(
        self,
        role: Role,
        launcher: Sequence[str] = (),
        rulesets: Sequence[Ruleset | None] = (),
        make_filter: Callable[[int], bytes] | None = None,
    ) -> None:
        self.ended = False
        self.handles: list[int] = []
        """Behind a launcher: its mount namespace and its table of mounts."""
        self._role = role
        self._lock = threading.Lock()
        self.control, theirs = socket.socketpair()
        self._errors, errors_in = os.pipe()
        entered = [ruleset.fd for ruleset in rulesets if ruleset is not None]
        try:
            with theirs:
                self._launch(launcher, [theirs.fileno(), errors_in, errors_in, *entered])
            self._confinement = None
            if make_filter is not None:
                from remote_bootstrap.sandbox.seccomp import supported

                self._confinement = len(entered), make_filter(self.pid) if supported() else None, bool(launcher)
        except BaseException:
            self.control.close()
            os.close(self._errors)
            raise
        finally:
            os.close(errors_in)

    def boot(self) -> None:
        """Send it our code, and wait until it is confined and has taken up its role."""
        role = self._role
        then = (role.python, role.env) if role.python else (role.entry, role.arguments)
        arguments = {"confinement": self._confinement, "then": then, "execute": bool(role.python)}
        try:
            self.handles = self._stage("processes.confine.main", arguments, "SANDBOX_UNAVAILABLE")
            if role.python:
                serving = {"entry": role.entry, "arguments": role.arguments}
                self._stage("processes.inside.serve", serving, "NO_INTERPRETER")
        except BaseException:
            self.control.close()
            raise
        finally:
            os.close(self._errors)

    def alive(self) -> bool:
        if not self.ended:
            try:
                if os.waitpid(self.pid, os.WNOHANG)[0]:
                    self._release()
            except ChildProcessError:
                self._release()
        return not self.ended

    def ask(self, order: Any, fds: Sequence[int] = ()) -> socket.socket:
        """Send an order with a socket of its own for the reports. If the resident has gone, that socket says so."""
        ours, theirs = spares.socket_pair()
        with theirs, self._lock:
            try:
                messages.order(self.control, order, (theirs.fileno(), *fds))
            except OSError as error:
                if not (self.ended or isinstance(error, ConnectionError)):
                    ours.close()
                    raise
        return ours

    def dismiss(self) -> None:
        try:
            self.control.shutdown(socket.SHUT_WR)
        except OSError:
            pass

    def wait(self) -> None:
        """After `dismiss`: until it has gone, or says that it stays for the sake of detached work."""
        if self.ended:
            return
        answered = descriptors.readable([self.control.fileno()], tree.KILL_PATIENCE_S)
        if answered and messages.next_report(self.control)[0] == "staying":
            return
        if not (answered and tree.wait_until(lambda: not self.alive(), 1)):
            self.destroy()

    def destroy(self) -> None:
        if self.alive():
            tree.signal_all([*tree.descendants([self.pid]), self.pid], 9)
            tree.wait_until(lambda: not self.alive(), tree.KILL_PATIENCE_S)

    def _release(self) -> None:
        with self._lock:
            self.ended = True
            self.control.close()
            handles, self.handles = self.handles, []
        descriptors.close_all(handles)

    def _launch(self, launcher: Sequence[str], fds: list[int]) -> None:
        argv = [*launcher, _PYTHON, "-IS", "-X", "utf8", "-c", boot.FIRST_STAGE]
        actions = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(fds)]
        env = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        try:
            self.pid = os.posix_spawn(argv[0], argv, env, file_actions=actions)
        except OSError as error:
            raise Failure("SANDBOX_UNAVAILABLE", f"{argv[0]} did not start: {error.strerror}") from None

    def _stage(self, entry: str, arguments: dict[str, Any], code: str) -> list[int]:
        self.control.settimeout(_START_PATIENCE_S)
        try:
            self.control.sendall(boot.payload(boot.own_bundle(), entry, arguments))
            word, _, fds = messages.next_report(self.control)
        except OSError:
            word, fds = "", []
        if word == "ready":
            self.control.settimeout(None)
            return fds
        self.destroy()
        os.set_blocking(self._errors, False)
        said = (descriptors.read_ready(self._errors) or b"").decode(errors="replace").strip().splitlines()
        raise Failure(code, said[-1][:500] if said else "it ended or hung without a word")
