"""The warm processes of one language under one policy."""

from __future__ import annotations

import os
import socket
import sys
import threading
from collections import deque

from remote_bootstrap import descriptors, paths
from remote_bootstrap.failures import Failure
from remote_bootstrap.processes import messages, tree
from remote_bootstrap.processes.resident import Role

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from remote_bootstrap.helper.helper import Helper
    from remote_bootstrap.processes.resident import Resident
    from remote_bootstrap.sandbox.sandbox import Sandbox

_MAX_WARM = 2


class Keeper:
    """Our side of a keeper. After `prepare`, `fds` are the waiting process's stdout, stderr, control and replies."""

    def __init__(self, template: Resident, alone: bool) -> None:
        self.template = template
        self.fds: list[int] = []
        self.accepted = 0
        self._socket = template.ask("be a keeper" if alone else "fork a keeper")

    def fileno(self) -> int:
        """Readable once the program and all that it started have gone."""
        return self._socket.fileno()

    def prepare(self, sandbox: Sandbox) -> None:
        ruleset = sandbox.mechanism.rules_for_program()
        control = [end.detach() for end in socket.socketpair()]
        os.set_blocking(control[0], False)
        self.accepted = 0
        pairs = [os.pipe(), os.pipe(), control, os.pipe()[::-1]]
        self.fds, theirs = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        self.tell("prepare", fds=[*theirs, *([ruleset.fd] if ruleset else ())])
        descriptors.close_all(theirs)

    def offer(self, data: bytes) -> None:
        """Write to the process's control descriptor. `accepted` is how much fitted."""
        try:
            self.accepted = os.write(self.fds[2], data)
        except OSError:  # `outcome` says so.
            pass

    def tell(self, *order: Any, fds: list[int] | None = None) -> None:
        try:
            messages.order(self._socket, order, fds or ())
        except ConnectionError:  # `outcome` says so.
            pass

    def outcome(self) -> tuple[str, int]:
        """How the program ended and its wait status. The word is empty if the keeper itself has gone."""
        if not descriptors.readable([self.fileno()], 2 * tree.KILL_PATIENCE_S):
            self.template.destroy()
        word, status, fds = messages.next_report(self._socket)
        descriptors.close_all(fds)
        return word, status if word else 9

    def close(self) -> None:
        fds, self.fds = self.fds, []
        descriptors.close_all(fds)
        self._socket.close()


class Pool:
    def __init__(self, helper: Helper, sandbox: Sandbox, language: str) -> None:
        self._helper = helper
        self._sandbox = sandbox
        self._language = language
        self._lock = threading.Lock()
        self._template: Resident | None = None
        self._warm: deque[Keeper] = deque()
        self._keepers: dict[Resident, int] = {}
        self._has_run = False  # Many connections run one program only.

    def take(self, boot: bytes) -> Keeper:
        """A warm process compiles `boot` while its confinement is checked. It runs nothing before `Delivery.begin`."""
        with self._lock:
            while self._warm:
                keeper = self._warm.popleft()
                if not descriptors.readable([keeper.fileno()], 0):
                    keeper.offer(boot)
                    if self._sandbox.is_current(keeper.template):
                        return keeper
                self._discard(keeper)
            return self._new_keeper()

    def give_back(self, keeper: Keeper, reusable: bool) -> None:
        with self._lock:
            if reusable and len(self._warm) < _MAX_WARM and not self._helper.closing:
                keeper.prepare(self._sandbox)
                self._warm.append(keeper)
                if self._has_run and len(self._warm) < _MAX_WARM:
                    self._warm.append(self._new_keeper())  # The first may not be ready again by the next program.
                self._has_run = True
            else:
                self._discard(keeper)

    def fill(self) -> None:
        with self._lock:
            if not self._warm:
                self._warm.append(self._new_keeper())

    def close(self) -> None:
        with self._lock:
            while self._warm:
                self._warm.pop().close()

    def _new_keeper(self) -> Keeper:
        sandbox = self._sandbox
        if self._template is None or sandbox.mechanism.one_program_each or not sandbox.is_current(self._template):
            old, self._template = self._template, self._start_template()
            if old is not None:
                self._retire_if_unused(old)
        keeper = Keeper(self._template, sandbox.mechanism.one_program_each)
        self._keepers[self._template] = self._keepers.get(self._template, 0) + 1
        keeper.prepare(sandbox)
        return keeper

    def _discard(self, keeper: Keeper) -> None:
        keeper.close()
        self._keepers[keeper.template] -= 1
        if keeper.template is not self._template:
            self._retire_if_unused(keeper.template)

    def _retire_if_unused(self, template: Resident) -> None:
        if not self._keepers.get(template):
            self._keepers.pop(template, None)
            template.dismiss()
            self._helper.workers.submit(template.wait)

    def _start_template(self) -> Resident:
        settings, variables = self._helper.settings, self._sandbox.environment()
        env = {name: variables[name] for name in ("PATH", "TMPDIR", *settings["program_env"]) if name in variables}
        env = {"PATH": os.defpath, "TMPDIR": "/tmp", **env}
        arguments: dict[str, Any] = {"argv": None, "env": env}
        if self._language == "typescript":
            from remote_bootstrap.programs import node

            remedy = "install Node.js there, run `ptc-ssh provision node`, or set `node`"
            arguments["argv"] = node.command(self._find(*node.wanted(self._helper, env["PATH"]), remedy))
            return self._sandbox.start(Role("programs.keeper.main", arguments))
        remedy = "create it, or set `program_python` to CPython 3.8 or later"
        python = self._find(settings["program_python"] or sys.executable, env["PATH"], remedy)
        try:
            return self._sandbox.start(Role("programs.keeper.main", arguments, python=python, env=env))
        except Failure as failure:
            if failure.code != "NO_INTERPRETER":
                raise
            raise Failure(failure.code, f"{python} cannot run programs ({failure.message}); {remedy}") from None

    def _find(self, name: str, search_path: str, remedy: str) -> str:
        try:
            path = paths.find_program(self._helper.path(name) if "/" in name else name, search_path)
            os.stat(path)
        except OSError:
            raise Failure("NO_INTERPRETER", f"{name} was not found on the host; {remedy}") from None
        return path
