"""The bubblewrap backend: a layout as mounts, in namespaces that last as long as their resident."""

from __future__ import annotations

import os

from remote_bootstrap.failures import Failure
from remote_bootstrap.processes.resident import Resident
from remote_bootstrap.sandbox import rulesets, seccomp
from remote_bootstrap.sandbox.layout import HIDDEN, READ, WRITE
from remote_bootstrap.sandbox.mechanism import NO_FILTER_GAP, Mechanism, listing
from remote_bootstrap.sandbox.mounts import Mounts
from remote_bootstrap.sandbox.sockets import OutsideSockets, is_reachable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from remote_bootstrap.processes.resident import Role
    from remote_bootstrap.sandbox.layout import Layout
    from remote_bootstrap.sandbox.mounts import Plan


class Bubblewrap(Mechanism):
    name = "bubblewrap"

    def __init__(self, program: str, network: bool, devices: list[str], sockets: list[str], empty_file: str) -> None:
        self._program = program
        self._network = network
        self._devices = devices
        self._empty_file = empty_file
        self._sockets = OutsideSockets(sockets)
        self._mounts: dict[Resident, Mounts] = {}
        self._program_fence = rulesets.fence(rulesets.SCOPE_SIGNALS, stacked=False)
        self.one_program_each = self._program_fence is None
        self._planned: tuple[Layout, frozenset[str], Plan] | None = None

    def start(self, role: Role, layout: Layout) -> Resident:
        if layout.access("/") == HIDDEN:
            raise Failure("SANDBOX_UNAVAILABLE", "it cannot hide / itself; list the folders to hide")
        plan = self._plan(layout)
        fence = rulesets.fence(rulesets.SCOPE_ABSTRACT_SOCKETS, stacked=False)
        resident = Resident(role, self._command(plan), [fence], lambda _: seccomp.build(None, False))
        self._mounts[resident] = Mounts(resident, plan, self._empty_file)
        return resident

    def refresh(self, resident: Resident, layout: Layout) -> bool:
        return self._mounts[resident].update(self._plan(layout))

    def rules_for_program(self) -> rulesets.Ruleset | None:
        return self._program_fence

    def gaps(self, layout: Layout) -> list[str]:
        gaps = []
        if layout.exposed:
            gaps.append(f"commands can create or re-point {listing(layout.exposed)}, being absent or links")
        if self._network and self._program_fence is None:
            gaps.append("abstract Unix sockets are reachable: that needs Linux 6.12 or `network = false`")
        if not seccomp.supported():
            gaps.append(NO_FILTER_GAP)
        return gaps

    def _plan(self, layout: Layout) -> Plan:
        for resident in [resident for resident in self._mounts if resident.ended]:
            del self._mounts[resident]
        sockets = self._sockets.current([resident.pid for resident in self._mounts])
        if self._planned is None or self._planned[0] is not layout or self._planned[1] is not sockets:
            masked = layout.copy()
            for path in filter(is_reachable, sockets):
                # /dev and /proc are the sandbox's own, apart from the shared memory that a rule brings in.
                if masked.rule_for(path) != "/" or not path.startswith(("/dev/", "/proc/")):
                    masked.restrict(path, HIDDEN, False, "")
            plan = dict.fromkeys(masked.pins(), (WRITE, True))
            plan.update({path: (masked.rules[path], is_folder) for path, is_folder in masked.present.items()})
            self._planned = layout, sockets, dict(sorted(plan.items()))
        return self._planned[2]

    def _command(self, plan: Plan) -> list[str]:
        command = [self._program, "--unshare-pid", "--as-pid-1", "--unshare-ipc", "--new-session", "--cap-drop", "ALL"]
        command += [] if self._network else ["--unshare-net"]
        command += ["--bind" if plan.get("/") == (WRITE, True) else "--ro-bind", "/", "/"]
        command += ["--dev", "/dev", "--proc", "/proc", "--chdir", "/"]
        for device in self._devices:
            command += ["--dev-bind", device, device]
        last = []
        for path, (access, is_folder) in plan.items():
            if path == "/":
                continue
            if access != HIDDEN:
                command += ["--ro-bind" if access == READ else "--bind", path, path]
            elif is_folder:
                command += ["--tmpfs", path]
                last += ["--remount-ro", path]
            else:
                command += ["--ro-bind", self._empty_file, path]
        return [*command, *last, "--"]


def candidates(provisioned: str) -> list[str]:
    folders = [*filter(os.path.isabs, os.get_exec_path()), provisioned + "/bubblewrap/bin"]
    programs = [os.path.realpath(folder + "/bwrap") for folder in folders if os.access(folder + "/bwrap", os.X_OK)]
    return list(dict.fromkeys(programs[:1] + programs[-1:] * os.path.isdir(folders[-1])))
