"""Reading a whole file, and replacing one atomically and durably under a guard."""

from __future__ import annotations

import errno
import os
import threading

from remote_bootstrap.failures import Failure
from remote_bootstrap.files import nofollow
from remote_bootstrap.files.staging import Staged, sync_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterable, Iterator

    from remote_bootstrap.files.fence import Place
    from remote_bootstrap.helper.call import Call

ABSENT = ""
"""As an expected version: that there is no such file."""

_LOCKS = [threading.RLock() for _ in range(64)]


def lock(place: Place) -> threading.RLock:
    """Orders this helper's changes to one file. Other processes' changes are caught by the version alone."""
    return _LOCKS[hash(place.real) % len(_LOCKS)]


def version_of(status: os.stat_result | None) -> str:
    if status is None:
        return ABSENT
    return f"{status.st_dev:x}-{status.st_ino:x}-{status.st_size:x}-{status.st_mtime_ns:x}-{status.st_ctime_ns:x}"


def too_large(place: Place, limit: int, remedy: str) -> Failure:
    return Failure("FS_TOO_LARGE", f"{place.shown} is over the limit of {limit} bytes; {remedy}", errno.EFBIG)


def capped(place: Place, fd: int, status: os.stat_result, limit: int, remedy: str) -> Iterator[bytes]:
    """The file's chunks. It may be longer than its size says: it may grow, or be one of the kernel's."""
    if status.st_size > limit:
        raise too_large(place, limit, remedy)
    size = 0
    for chunk in nofollow.chunks(fd):
        size += len(chunk)
        if size > limit:
            raise too_large(place, limit, remedy)
        yield chunk


def load(place: Place, limit: int, remedy: str) -> tuple[bytes, str]:
    """The file's bytes and version."""
    fd, status = place.open_file()
    return b"".join(capped(place, fd, status, limit, remedy)), version_of(status)


def check_target(place: Place, expected: str | None) -> os.stat_result | None:
    """The file that a write would replace. `expected` is a version, `ABSENT`, or `None` for no guard."""
    if place.names_a_folder:
        raise nofollow.os_error(errno.EISDIR)
    old = place.find()
    if old is not None:
        nofollow.require_regular(old)
    if expected is not None and version_of(old) != expected:
        if expected == ABSENT:
            raise nofollow.os_error(errno.EEXIST)
        change = "changed" if old else "been deleted"
        raise Failure("FS_STALE_VERSION", f"{place.shown} has {change} since it was read; read it again, then retry")
    # Renaming over a file asks only its folder for permission.
    if old is not None and not os.access(place.name, os.W_OK, dir_fd=place.folder()):
        raise nofollow.os_error(errno.EACCES)
    return old


def store(call: Call, place: Place, chunks: Iterable[bytes], expected: str | None) -> tuple[str, bool]:
    """Write the file at a place that was checked for writing. Gives its new version, and whether it was created."""
    old = check_target(place, expected)
    call.check()
    folder = place.folder(make=True)
    with Staged(folder, 0o666 if old is None else old.st_mode & 0o700) as staged:
        for chunk in chunks:
            staged.write(chunk)
        if old is not None:
            staged.take_after(place.name, old, old.st_mode)
        os.fsync(staged.fd)
        with lock(place):
            call.check()
            check_target(place, expected)
            staged.publish(place.name, replace=expected != ABSENT)
            version = version_of(os.fstat(staged.fd))
        sync_folder(folder)
    return version, old is None
