"""A small system call filter, for the few ways round namespaces and Landlock."""

from __future__ import annotations

import errno
import os
import struct

_CALLS = (
    "prlimit", "kill", "tkill", "tgkill", "sigqueue", "tgsigqueue", "fcntl", "fcntl64", "socket", "socketcall",
    "pidfd_send_signal", "io_uring_setup",
)  # fmt: skip
_GENERIC = (261, 129, 130, 131, 138, 240, 25, None, 198, None, 424, 425)
# For each machine: the audit number and the system call numbers of each kind of program that it runs.
_MACHINES: dict[str, dict[int, tuple[int | None, ...]]] = {
    "x86_64": {
        0xC000003E: (302, 62, 200, 234, 129, 297, 72, None, 41, None, 424, 425),
        0x40000003: (340, 37, 238, 270, 178, 335, 55, 221, 359, 102, 424, 425),
    },
    "aarch64": {0xC00000B7: _GENERIC},
    "riscv64": {0xC00000F3: _GENERIC},
}
_X32_BIT = 0x40000000
_AF_UNIX, _AF_NETLINK, _F_SETSIG = 1, 16, 10

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW = (_RETURN, 0, 0, 0x7FFF0000)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import List, Tuple

    Code = List[Tuple[int, int, int, int]]


def supported() -> bool:
    return os.uname().machine in _MACHINES


def build(untouchable: int | None, offline: bool) -> bytes:
    """No process may set another's limits, or signal the process `untouchable`. `offline` refuses network sockets."""
    # prlimit(pid, resource, new, old): allowed on oneself, or with no new limit.
    rules = {"prlimit": [_argument(0), *_when(0, [_ALLOW]), _argument(2), *_when(0, _null_high_half()), _deny()]}
    if untouchable is not None:
        aimed = _by_argument(0, (untouchable, -untouchable, -1), _deny(), _ALLOW)
        rules.update(dict.fromkeys(("kill", "tkill", "tgkill", "sigqueue", "tgsigqueue"), aimed))
        rules.update(dict.fromkeys(("fcntl", "fcntl64"), _by_argument(1, (_F_SETSIG,), _deny(), _ALLOW)))
        rules["pidfd_send_signal"] = [_deny(errno.ENOSYS)]
    if offline:
        rules["socket"] = _by_argument(0, (_AF_UNIX, _AF_NETLINK), _ALLOW, _deny(errno.EACCES))
        rules["socketcall"] = rules["io_uring_setup"] = [_deny(errno.ENOSYS)]
    code: Code = [(_LOAD, 0, 0, 4)]
    for architecture, numbers in _MACHINES[os.uname().machine].items():
        body: Code = [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32_BIT), _deny(errno.ENOSYS)]
        for name, number in zip(_CALLS, numbers):
            if number is not None and name in rules:
                body += _when(number, rules[name])
        code += _when(architecture, [*body, _ALLOW])
    return b"".join(struct.pack("HBBI", *instruction) for instruction in (*code, _deny(errno.ENOSYS)))


def _deny(number: int = errno.EPERM) -> tuple[int, int, int, int]:
    return _RETURN, 0, 0, 0x00050000 | number


def _argument(index: int, high_half: bool = False) -> tuple[int, int, int, int]:
    return _LOAD, 0, 0, 16 + 8 * index + 4 * high_half


def _null_high_half() -> Code:
    return [_argument(2, high_half=True), *_when(0, [_ALLOW]), _deny()]


def _when(value: int, body: Code) -> Code:
    return [(_IF_EQUAL, 0, len(body), value & 0xFFFFFFFF), *body]


def _by_argument(
    index: int, values: tuple[int, ...], match: tuple[int, int, int, int], otherwise: tuple[int, int, int, int]
) -> Code:
    return [_argument(index), *(step for value in values for step in _when(value, [match])), otherwise]
