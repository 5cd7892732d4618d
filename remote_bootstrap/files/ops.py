"""The file service's operations on single paths."""

from __future__ import annotations

import errno
import os
import stat as modes

from remote_bootstrap.descriptors import CHUNK
from remote_bootstrap.failures import Failure
from remote_bootstrap.files import nofollow, whole
from remote_bootstrap.files.fence import Fence, Place
from remote_bootstrap.names import escape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

    from remote_bootstrap.helper.call import Call

_TYPES = {modes.S_IFREG: "file", modes.S_IFDIR: "directory", modes.S_IFLNK: "symlink"}


def _describe(path: str, status: os.stat_result, is_symlink: bool) -> dict[str, Any]:
    return {
        "path": path,
        "type": _TYPES.get(modes.S_IFMT(status.st_mode), "other"),
        "size": status.st_size,
        "mode": modes.S_IMODE(status.st_mode),
        "mtime": status.st_mtime,
        "version": whole.version_of(status),
        "is_symlink": is_symlink,
    }


def resolve(call: Call, *, path: str) -> str:
    return escape(Fence(call).place(path).real)


def stat(call: Call, *, path: str, follow: bool) -> dict[str, Any]:
    fence = Fence(call, only_reads=True)
    with fence.place(path, follow=False) as place:
        status = place.status()
        is_symlink = modes.S_ISLNK(status.st_mode)
        return _describe(place.shown, _follow(fence, place.real) if follow and is_symlink else status, is_symlink)


def _follow(fence: Fence, link: str) -> os.stat_result:
    real = fence.resolve(link)
    fence.check(real)
    with Place(fence, link, real) as target:
        return target.status()


def list_dir(call: Call, *, path: str) -> list[dict[str, Any]]:
    """Links are described by their targets, except those that lead nowhere in sight."""
    fence = Fence(call)
    entries = []
    with fence.place(path) as place:
        fd = place.open_listing()
        prefix = place.shown.rstrip("/") + "/"
        in_sight = place.in_sight()
        for name in sorted(os.listdir(fd)):
            call.check()
            status = nofollow.status_of(name, fd) if in_sight is None or in_sight("/" + name) else None
            if status is None:
                continue
            is_symlink = modes.S_ISLNK(status.st_mode)
            if is_symlink:
                try:
                    status = _follow(fence, place.below("/" + name))
                except (OSError, Failure):
                    pass
            entries.append(_describe(prefix + escape(name), status, is_symlink))
    return entries


def read(call: Call, *, path: str, offset: int, length: int | None, max_bytes: int | None) -> None:
    """The bytes go to port 1."""
    with Fence(call, only_reads=True).place(path) as place:
        fd, status = place.open_file()
        if max_bytes is None:
            chunks = _range(fd, offset, length)
        else:
            chunks = whole.capped(place, fd, status, max_bytes, "stream or download it, or raise max_bytes")
        for chunk in chunks:
            call.write(1, chunk, last=len(chunk) < CHUNK)


def _range(fd: int, offset: int, length: int | None) -> Iterator[bytes]:
    end = 2**63 - 1 if length is None else min(offset + length, 2**63 - 1)
    while offset < end:
        chunk = os.pread(fd, min(CHUNK, end - offset), offset)
        if not chunk:
            return
        offset += len(chunk)
        yield chunk


def write(call: Call, *, path: str, expected: str | None) -> str:
    """The bytes come from port 1. Creating only if absent does not go through a link, as with `O_EXCL`."""
    with Fence(call).place(path, follow=expected != whole.ABSENT, write=True) as place:
        if expected == whole.ABSENT and place.find():
            raise nofollow.os_error(errno.EEXIST)
        return whole.store(call, place, iter(lambda: call.read(1), b""), expected)[0]


def edit(
    call: Call, *, path: str, old: str, new: str, replace_all: bool, encoding: str | None, expected: str | None
) -> dict[str, Any]:
    from remote_bootstrap.files.replace import edit_file

    with Fence(call).place(path, write=True) as place:
        version, count, _, _ = edit_file(call, place, old, new, replace_all, encoding, expected)
    return {"version": version, "replacements": count}


def mkdir(call: Call, *, path: str) -> None:
    with Fence(call).place(path) as place:
        if place.find() is None:
            place.fence.check_writable(place.real)
        nofollow.make_folder(place.name, place.folder(make=True))
