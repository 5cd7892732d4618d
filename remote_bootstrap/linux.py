"""Linux calls that the standard library lacks. Elsewhere, and without ctypes, they raise `ENOSYS`."""

from __future__ import annotations

import errno
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

try:
    import ctypes

    _libc: Any = ctypes.CDLL(None, use_errno=True) if sys.platform == "linux" else None
except (ImportError, OSError):
    _libc = None

_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_SECCOMP = 1, 4, 22
_PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 36, 38
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_SECCOMP_MODE_FILTER = 2
_SPLICE_F_NONBLOCK = 2
_CAPABILITY_VERSION = 0x20080522
_OPENAT2, _LANDLOCK_RESTRICT_SELF = 437, 446
_AT_FDCWD, _RESOLVE_NO_SYMLINKS = -100, 4


def call(name: str, *arguments: int | bytes | None) -> int:
    if _libc is None:
        raise OSError(errno.ENOSYS, "this needs Linux and a Python with ctypes")
    result: int = getattr(_libc, name)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def _prctl_if_possible(option: int, value: int) -> None:
    if _libc is not None:
        call("prctl", option, value, 0, 0, 0)


def forbid_inspection(forbid: bool = True) -> None:
    """Other processes of the same user can then neither trace this one nor read its memory or descriptors."""
    _prctl_if_possible(_PR_SET_DUMPABLE, not forbid)


def adopt_orphans() -> None:
    _prctl_if_possible(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    _prctl_if_possible(_PR_SET_PDEATHSIG, 9)


def keep_freed_memory(size: int) -> None:
    """glibc gives freed buffers back to the kernel at once, so a stream pays a page fault for every other page."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_TRIM_THRESHOLD, size)
        _libc.mallopt(_M_MMAP_THRESHOLD, size // 16)
        _libc.mallopt(_M_ARENA_MAX, 1)  # or `return_freed_memory` would miss what other threads have freed


def return_freed_memory() -> None:
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


def lend(pipe: int, data: bytes, start: int) -> int:
    """Like a write of `data[start:]` that does not wait, but with no copy: `data` must last until it has been read."""
    import struct

    address = _libc and ctypes.cast(data, ctypes.c_void_p).value  # type: ignore[arg-type]
    return call("vmsplice", pipe, struct.pack("PN", (address or 0) + start, len(data) - start), 1, _SPLICE_F_NONBLOCK)


def opener_without_links(flags: int) -> Callable[[str], int]:
    """A function that opens an absolute path in one call, if no link is on the way. On any failure it gives -1."""
    if _libc is None or hasattr(sys, "getandroidapilevel"):  # Android kills a process that tries.
        return lambda path: -1
    how = b"".join(field.to_bytes(8, sys.byteorder) for field in (flags | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS))
    syscall, (number, start, size) = _libc.syscall, map(ctypes.c_long, (_OPENAT2, _AT_FDCWD, len(how)))
    return lambda path: syscall(number, start, os.fsencode(path), how, size)


def give_up_privileges() -> None:
    """Drop every capability, which matters for root, and gain none from a program that is set-user-id."""
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call("capset", _CAPABILITY_VERSION.to_bytes(4, sys.byteorder) + bytes(4), bytes(24))


def enter_ruleset(fd: int) -> None:
    call("syscall", _LANDLOCK_RESTRICT_SELF, fd, 0)


def install_filter(program: bytes) -> None:
    import struct

    code = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    call("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, header, 0, 0)
