"""Keeping a running sandbox's mounts true.

Replacing a file from outside drops the mount on it, and a path that appears later has none. Mending them in place
keeps alive whatever runs inside.
"""

from __future__ import annotations

import errno
import fcntl
import os
import re
import select

from remote_bootstrap import linux
from remote_bootstrap.sandbox.layout import HIDDEN, WRITE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, Tuple

    from remote_bootstrap.processes.resident import Resident

    Plan = Dict[str, Tuple[int, bool]]  # parents first: each path's access, and whether it is a folder

_NS_GET_USERNS = 0xB701
_RDONLY, _NOSUID, _NODEV, _NOEXEC, _REMOUNT, _BIND, _REC = 1, 2, 4, 8, 32, 4096, 16384


class Mounts:
    def __init__(self, resident: Resident, plan: Plan, empty_file: str) -> None:
        self._resident = resident
        self._applied = dict(plan)
        self._checked: Plan | None = None
        self._empty_file = empty_file
        self._changes = select.poll()

    def update(self, plan: Plan) -> bool:
        """Only once the resident has booted."""
        if self._checked is None:
            self._namespace, self._table = self._resident.handles
            self._changes.register(self._table, select.POLLPRI)
        if not self._changes.poll(0) and plan is self._checked:
            return True
        mounted = self._mounted()
        missing = {
            path: wanted
            for path, wanted in plan.items()
            if self._applied.get(path) != wanted or path not in mounted or (wanted[0] < WRITE and mounted[path])
        }
        if missing and not self._mend(missing):
            return False
        self._applied.update(missing)
        self._checked = plan
        return True

    def _mounted(self) -> dict[str, bool]:
        """Each mount point, and whether the topmost mount on it is writable."""
        with open(self._table, "rb", buffering=0, closefd=False) as file:
            file.seek(0)
            rows = [line.split(b" ", 6) for line in file.read().splitlines()]
        return {_unquote(row[4]): row[5].startswith(b"rw") for row in rows}

    def _mend(self, missing: Plan) -> bool:
        pid = os.fork()  # Only a process with one thread may join a namespace.
        if pid == 0:
            status = 1
            try:
                self._enter()
                for path, (access, is_folder) in missing.items():
                    self._mount(path, access, is_folder)
                status = 0
            finally:
                os._exit(status)
        return os.waitpid(pid, 0)[1] == 0

    def _enter(self) -> None:
        try:
            linux.call("setns", fcntl.ioctl(self._namespace, _NS_GET_USERNS), 0)
        except OSError as error:
            if error.errno != errno.EINVAL:  # For root, bubblewrap makes no user namespace.
                raise
        linux.call("setns", self._namespace, 0)

    def _mount(self, path: str, access: int, is_folder: bool) -> None:
        if os.path.realpath(path) != path:
            raise OSError(errno.ELOOP, "a link has taken the path's place")
        target = os.fsencode(path)
        if access == HIDDEN and is_folder:
            linux.call("mount", b"tmpfs", target, b"tmpfs", _RDONLY | _NOSUID | _NODEV, None)
            return
        source = os.fsencode(self._empty_file) if access == HIDDEN else target
        linux.call("mount", source, target, None, _BIND | _REC, None)
        kept = os.statvfs(target).f_flag & (_NOSUID | _NODEV | _NOEXEC)
        linux.call("mount", None, target, None, _REMOUNT | _BIND | kept | (_RDONLY if access < WRITE else 0), None)


def _unquote(field: bytes) -> str:
    if b"\\" in field:
        field = re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), field)
    return os.fsdecode(field)
