"""One policy in use: its layout, the backend that holds it, and the resident processes confined by it."""

from __future__ import annotations

import os
import socket
import threading
import time

from remote_bootstrap.failures import Failure
from remote_bootstrap.names import escape
from remote_bootstrap.processes import messages
from remote_bootstrap.processes.resident import Role
from remote_bootstrap.sandbox.backends import Backends
from remote_bootstrap.sandbox.layout import FULL_ACCESS, WRITE, Layout
from remote_bootstrap.sandbox.mechanism import Mechanism
from remote_bootstrap.sandbox.policy import Planner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Sequence, TypeVar

    from remote_bootstrap.helper.helper import Helper
    from remote_bootstrap.processes.resident import Resident

    T = TypeVar("T")

_SPAWNER = Role("processes.spawner.main", starts_commands=True)
_REMEDY = (
    "Install bubblewrap there (`ptc-ssh provision bubblewrap` needs no root) and allow user namespaces, "
    "or choose the sandbox mode danger-full-access."
)


class Sandbox:
    def __init__(self, helper: Helper, policy: dict[str, Any]) -> None:
        self.confined = policy["mode"] != FULL_ACCESS
        self.pools: dict[str, Any] = {}
        """The warm processes of each language."""
        self._helper = helper
        self._policy = policy
        self._lock = threading.RLock()
        self._probing = threading.Lock()  # Taken before `_lock`.
        self._planning = threading.Lock()
        self._planner = Planner(helper, policy) if self.confined else None
        self._open = Layout(FULL_ACCESS)
        self._mechanism = None if self.confined else Mechanism()
        self._backends = Backends(helper, policy, self._planner)
        self._spawner: Resident | None = None
        self._residents: list[Resident] = []
        self._facts: tuple[Layout, dict[str, Any]] | None = None
        self._latest: Layout | None = None
        self._variables: dict[str, str] | None = None
        self._looked_at = 0.0
        self._closed = False

    @property
    def layout(self) -> Layout:
        return self.layout_for(None)

    def layout_for(self, read_at: float | None) -> Layout:
        """For a read, only what is hidden is up to date, as of some time after `read_at`.

        Reads that arrive together so share one look at the host.
        """
        if self._planner is None:
            return self._open
        with self._planning:
            if self._latest is None or read_at is None or self._looked_at <= read_at:
                self._looked_at, self._latest = time.monotonic(), self._planner.current(read_at is not None)
            return self._latest

    @property
    def mechanism(self) -> Mechanism:
        """The backend, which is chosen by really starting the spawner under each in turn."""
        if self._mechanism is not None:
            return self._mechanism
        with self._probing:
            if self._mechanism is None:
                self._mechanism = self._probe()
            return self._mechanism

    def facts(self) -> dict[str, Any]:
        """As of the latest layout that work was given."""
        if self._planner is None:
            return {"mode": FULL_ACCESS}
        layout = self._latest or self.layout
        if self._facts is None or self._facts[0] is not layout:
            gaps = [escape(gap) for gap in self.mechanism.gaps(layout)]
            facts = {"mode": layout.mode, "backend": self.mechanism.name, "gaps": gaps}
            self._facts = layout, {**facts, "enforcement": "partial" if gaps else "full"}
        return dict(self._facts[1])

    def environment(self) -> dict[str, str]:
        if self._variables is None:
            self._variables = self._inherited()
        variables = dict(self._variables)
        checks_tmpdir = self._policy["mode"] == "workspace-write" and "TMPDIR" in variables
        if checks_tmpdir and self.layout.access(os.path.realpath(variables["TMPDIR"])) != WRITE:
            variables["TMPDIR"] = "/tmp"
        variables.update(self._helper.settings["env"])
        return variables

    def denial(self, text: str) -> str | None:
        if not self.confined or not text:
            return None
        from remote_bootstrap.sandbox.denials import advice

        by_mounts = self.mechanism.name == "bubblewrap"
        found = advice(text, self.layout, self._helper.workspace, self._policy["network"], by_mounts)
        return found and f"{found[0].upper()}{found[1:]}."

    def ask_spawner(self, order: Any, fds: Sequence[int] = ()) -> tuple[Resident, socket.socket]:
        """The spawner that has the order, confined by the layout as it is now, and the socket for its reports.

        The spawner reads the order while its confinement is checked. It acts only on the permit that follows.
        """
        mechanism = self.mechanism
        with self._lock:
            layout = self.layout
            spawner = self._spawner = self._spawner or self.start(_SPAWNER)
            reports = spawner.ask(order, fds)
            try:
                if not (spawner.alive() and mechanism.refresh(spawner, layout)):
                    reports.close()
                    spawner = self._spawner = self.start(_SPAWNER)  # The earlier one stays, with what runs in it.
                    reports = spawner.ask(order, fds)
                ruleset = self._held(lambda: mechanism.rules_for_command(layout))
                messages.permit(reports, [ruleset.fd] if ruleset else [])
            except BaseException:
                reports.close()
                raise
            return spawner, reports

    def start(self, role: Role) -> Resident:
        return self._held(lambda: self._start_beside_probe(role) or self._start(self.mechanism, role))

    def is_current(self, resident: Resident) -> bool:
        with self._lock:
            return resident.alive() and self._held(lambda: self.mechanism.refresh(resident, self.layout))

    def socket(self, family: int) -> socket.socket:
        if self._policy["network"] or not self.confined:
            return socket.socket(family)
        return socket.socket(fileno=self._descriptors("socket", int(family))[0])

    def openpty(self) -> tuple[int, int]:
        """A terminal's two ends, made where confined commands can find it by name."""
        master, slave = self._descriptors("terminal")
        return master, slave

    def process_ended(self) -> None:
        if self._policy["mode"] == "workspace-write":
            self._helper.repository.process_ended()

    def close(self) -> None:
        with self._probing, self._lock:
            self._closed = True
        for pool in list(self.pools.values()):
            pool.close()
        for resident in self._residents:
            resident.dismiss()
        for resident in self._residents:
            resident.wait()
        if self._residents:
            self.process_ended()

    def _inherited(self) -> dict[str, str]:
        variables = self._helper.login.get()
        if self.confined and not self._helper.settings["forward_agent"]:
            variables.pop("SSH_AUTH_SOCK", None)
        if self._policy["mode"] == "workspace-write" and not self._policy["user_caches"]:
            variables.update(self._helper.cache().variables(variables))
        return variables

    def _descriptors(self, *order: Any) -> list[int]:
        with self.ask_spawner(order)[1] as answer:
            _, number, fds = messages.next_report(answer)
        if not fds:
            raise OSError(number, os.strerror(number))
        return fds

    def _start(self, mechanism: Mechanism, role: Role) -> Resident:
        with self._lock:
            if self._closed:
                raise Failure("ABORTED", "the backend is closing")
            resident = mechanism.start(role, self.layout)
        resident.boot()  # Commands need not wait for a template.
        with self._lock:
            self._residents = [*(old for old in self._residents if not old.ended), resident]
        return resident

    def _start_beside_probe(self, role: Role) -> Resident | None:
        """A bet that the first candidate will be chosen. `None` if that is lost, or the choice has been made."""
        candidate = None if self._mechanism else next(self._backends.candidates(self.layout), None)
        if candidate is None:
            return None
        first = None
        try:
            first = candidate[1]()
            resident = self._start(first, role)
        except Failure:
            if self.mechanism is first:
                raise
            return None
        if self.mechanism is first:
            return resident
        resident.destroy()
        return None

    def _held(self, step: Callable[[], T]) -> T:
        try:
            return step()
        except Failure as failure:
            if failure.code != "SANDBOX_UNAVAILABLE" or failure.message.endswith(_REMEDY):
                raise
            raise self._unavailable([f"{self.mechanism.name or 'the spawner'}: {failure.message}"]) from None

    def _probe(self) -> Mechanism:
        problems = []
        for name, make in self._backends.candidates(self.layout):
            try:
                mechanism = make()
                self._spawner = self._start(mechanism, _SPAWNER)
                return mechanism
            except Failure as failure:
                problems.append(f"{name}: {failure.message}")
        raise self._unavailable(problems)

    def _unavailable(self, problems: list[str]) -> Failure:
        why = "; ".join(problems) or "confinement needs Linux"
        mode = self._policy["mode"]
        return Failure("SANDBOX_UNAVAILABLE", f"the host cannot give the {mode} sandbox ({why}). {_REMEDY}")
