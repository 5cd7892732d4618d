"""The Landlock backend: a layout as grants. It needs nothing installed, and says what it cannot hold."""

from __future__ import annotations

import os

from remote_bootstrap.failures import Failure
from remote_bootstrap.paths import ancestors
from remote_bootstrap.processes.resident import Resident
from remote_bootstrap.sandbox import defaults, rulesets, seccomp
from remote_bootstrap.sandbox.layout import HIDDEN, READ, WRITE
from remote_bootstrap.sandbox.mechanism import NO_FILTER_GAP, Mechanism, listing
from remote_bootstrap.sandbox.rulesets import Ruleset
from remote_bootstrap.sandbox.watch import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterator

    from remote_bootstrap.processes.resident import Role
    from remote_bootstrap.sandbox.layout import Layout

_READ = rulesets.EXECUTE | rulesets.READ_FILE
_WRITE = ~(rulesets.MAKE_CHAR | rulesets.MAKE_BLOCK | rulesets.IOCTL_DEV)
_DEVICE = rulesets.READ_FILE | rulesets.WRITE_FILE | rulesets.TRUNCATE | rulesets.IOCTL_DEV


class Landlock(Mechanism):
    name = "landlock"

    def __init__(
        self,
        network: bool,
        devices: list[str],
        sockets: list[str],
        workspace: str | None,
        hidden_by_user: Callable[[Layout, str], bool],
    ) -> None:
        """Outside sockets can be reached in `sockets`, and in the `workspace` if one is given."""
        self._abi = rulesets.abi()
        if not self._abi:
            raise _cannot("this kernel has none; it needs Linux 5.13 or later, with Landlock switched on")
        if not (network or seccomp.supported()):
            raise _cannot("it cannot hold `network = false` on this processor")
        self._network = network
        self._devices = [*(f"/dev/{name}" for name in defaults.DEVICES), *devices]
        self._sockets = sockets if workspace is None else [*sockets, workspace]
        self._workspace = workspace
        self._hidden_by_user = hidden_by_user
        self._program_fence = rulesets.fence(rulesets.SCOPE_SIGNALS, stacked=True)
        self._watch = Watch()
        self._layout: Layout | None = None
        self._grants: list[tuple[str, int, int]] = []
        self._ruleset: Ruleset | None = None
        self._entered: dict[Resident, Ruleset] = {}

    def start(self, role: Role, layout: Layout) -> Resident:
        files = self.rules_for_command(layout)
        scopes = rulesets.SCOPE_SIGNALS | rulesets.SCOPE_ABSTRACT_SOCKETS
        fence = rulesets.fence(scopes, stacked=True, sockets=self._sockets)
        if role.starts_commands:  # Each command enters the file rules as they are when it starts.
            return Resident(role, [], [fence], lambda pid: seccomp.build(pid, not self._network))
        resident = Resident(role, [], [fence, files], lambda _: seccomp.build(None, not self._network))
        self._entered = {old: rules for old, rules in self._entered.items() if not old.ended}
        self._entered[resident] = files
        return resident

    def refresh(self, resident: Resident, layout: Layout) -> bool:
        return resident not in self._entered or self._entered[resident] is self.rules_for_command(layout)

    def rules_for_command(self, layout: Layout) -> Ruleset:
        if self._ruleset is None or layout is not self._layout or not self._watch.holds():
            for path in layout.inside_writable():
                if self._hidden_by_user(layout, path):
                    raise _cannot(f"it cannot hide {path}, which is in a writable folder")
            self._layout, self._watch = layout, Watch()
            grants = sorted(self._find_grants(layout))
            if self._ruleset is None or grants != self._grants:
                self._grants = grants
                self._ruleset = Ruleset(rulesets.file_rights(), [(path, rights) for path, rights, _ in grants])
        return self._ruleset

    def rules_for_program(self) -> Ruleset | None:
        return self._program_fence

    def gaps(self, layout: Layout) -> list[str]:
        unguarded = [*layout.inside_writable(), *layout.exposed]
        holds_sockets = self._abi >= rulesets.SOCKET_ABI
        gaps = {
            f"commands can read and change {listing(unguarded)}, being in a writable folder": unguarded,
            "commands can change the modes and times of files that they cannot write": True,
            "the names in hidden folders can be listed": True,
            "the account's other terminals are reachable": True,
            "Unix sockets outside the sandbox are reachable": not holds_sockets,
            "Unix sockets in the workspace are reachable, whoever serves them": holds_sockets and self._workspace,
            "commands and programs can signal the account's other processes": self._abi < rulesets.SCOPE_ABI,
            "files that cannot be written can be truncated": self._abi < rulesets.TRUNCATE_ABI,
            "a rename from one folder to another fails": self._abi < rulesets.REFER_ABI,
            "with the network off, loopback is off too": not self._network,
            "shared memory cannot be written, so process pools fail": layout.mode == "read-only",
            NO_FILTER_GAP: not seccomp.supported(),
        }
        return [gap for gap, applies in gaps.items() if applies]

    def _find_grants(self, layout: Layout) -> Iterator[tuple[str, int, int]]:
        """Path, rights and inode. A grant covers all below it, so a folder is hidden by granting its siblings."""
        closed = {"/dev", *layout.hidden}
        split = {folder for path in closed for folder in ancestors(path)}
        yield "/", rulesets.READ_DIR, 0
        for device in self._devices:
            yield device, _DEVICE, 0
        for path, access in layout.rules.items():
            if access != HIDDEN and path in layout.present and (access == WRITE or path not in split):
                yield path, _WRITE if access == WRITE else _READ, _inode(path)
        for folder in split:
            if layout.access(folder) == READ and folder != "/dev":
                self._watch.note(folder)
                try:
                    with os.scandir(folder) as entries:
                        siblings = [entry for entry in entries if not entry.is_symlink()]
                except OSError:
                    continue
                for entry in siblings:
                    if entry.path not in closed and entry.path not in split:
                        yield entry.path, _READ, _inode(entry.path)


def _inode(path: str) -> int:
    """A ruleset holds on to the files that it names, so their numbers are not given out again."""
    try:
        return os.lstat(path).st_ino
    except OSError:
        return 0


def _cannot(reason: str) -> Failure:
    return Failure("SANDBOX_UNAVAILABLE", reason)
