"""Landlock's rulesets. A process that enters one keeps it, as do its children."""

from __future__ import annotations

import os
import stat
import struct

from remote_bootstrap import descriptors, linux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterable

_CREATE_RULESET, _ADD_RULE = 444, 445
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
MAKE_CHAR, MAKE_BLOCK = 1 << 6, 1 << 11
REFER, TRUNCATE, IOCTL_DEV, RESOLVE_UNIX = (1 << bit for bit in range(13, 17))
_FOR_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV | RESOLVE_UNIX
SCOPE_ABSTRACT_SOCKETS, SCOPE_SIGNALS = 1, 2

REFER_ABI, TRUNCATE_ABI, IOCTL_ABI, SCOPE_ABI, SOCKET_ABI = 2, 3, 5, 6, 9


def abi() -> int:
    """The kernel's Landlock version, or 0 without one."""
    try:
        return linux.call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def file_rights() -> int:
    """All that this kernel can withhold on files."""
    version = abi()
    later = ((REFER_ABI, REFER), (TRUNCATE_ABI, TRUNCATE), (IOCTL_ABI, IOCTL_DEV))
    return REFER - 1 + sum(right for since, right in later if version >= since)


class Ruleset:
    """Withholds the `handled` rights except where `grants` give them. It closes when nobody holds it."""

    def __init__(self, handled: int, grants: Iterable[tuple[str, int]] = (), scopes: int = 0) -> None:
        attributes = struct.pack("QQQ", handled, 0, scopes)
        self.fd = -1
        self.fd = descriptors.lift(linux.call("syscall", _CREATE_RULESET, attributes, len(attributes), 0))
        for path, rights in grants:
            self._grant(path, rights & handled)

    def __del__(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)

    def _grant(self, path: str, rights: int) -> None:
        try:
            fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            return
        try:
            rights &= -1 if stat.S_ISDIR(os.fstat(fd).st_mode) else _FOR_FILES
            linux.call("syscall", _ADD_RULE, self.fd, 1, struct.pack("=Qi", rights, fd), 0)
        except OSError:  # A grant that fails leaves the path closed.
            pass
        finally:
            os.close(fd)


def fence(scopes: int, stacked: bool, sockets: list[str] | None = None) -> Ruleset | None:
    """Keeps signals and abstract sockets within those who enter it, and other sockets too, except `sockets`.

    `stacked` says that file rules apply as well: renames then need leave from every layer.
    """
    version = abi()
    if version < SCOPE_ABI:
        return None
    handled = REFER * stacked | (RESOLVE_UNIX if sockets is not None and version >= SOCKET_ABI else 0)
    grants = [("/", REFER), *((path, RESOLVE_UNIX) for path in sockets or ())]
    return Ruleset(handled, grants if handled else (), scopes)
