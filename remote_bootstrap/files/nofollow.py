"""Opening files and folders without following any link. Downloads use this on the client too."""

from __future__ import annotations

import errno
import os
import stat

from remote_bootstrap import linux
from remote_bootstrap.descriptors import CHUNK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterator

LISTABLE = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Passing through a folder needs no permission to list it.
_PASSABLE = LISTABLE | getattr(os, "O_PATH", 0)
_READABLE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY

_open_at_once = linux.opener_without_links(_PASSABLE)


def os_error(number: int, message: str = "") -> OSError:
    return OSError(number, message or os.strerror(number))


def name_culprit(error: BaseException | None, path: str) -> None:
    """A call relative to a descriptor fails with a bare name, or none. Put the whole path in its place."""
    if isinstance(error, OSError) and error.errno and not str(error.filename).startswith("/"):
        error.filename = path
        del error.filename2


def status_of(name: str, folder: int) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None


def require_regular(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise os_error(errno.EISDIR)
    if not stat.S_ISREG(status.st_mode):
        raise os_error(errno.EINVAL, "Not a regular file")


def open_regular(name: str, folder: int) -> tuple[int, os.stat_result]:
    """Open for reading. A FIFO that has taken the file's place is refused, not waited for."""
    fd = os.open(name, _READABLE, dir_fd=folder)
    try:
        status = os.fstat(fd)
        require_regular(status)
    except OSError:
        os.close(fd)
        raise
    return fd, status


def chunks(fd: int) -> Iterator[bytes]:
    return iter(lambda: os.read(fd, CHUNK), b"")


def open_folder(path: str, start: int | None = None, before_making: Callable[[str], None] | None = None) -> int:
    """Open a normal `path` below `start`, or else below `/`.

    With `before_making`, missing folders are made, each after a call with its path.
    """
    if start is None and (fd := _open_at_once(path)) >= 0:
        return fd
    fd = os.open("/", _PASSABLE) if start is None else os.dup(start)
    reached = ""
    for name in filter(None, path.split("/")):
        parent = fd
        reached += "/" + name
        try:
            fd = os.open(name, _PASSABLE, dir_fd=parent)
        except FileNotFoundError:
            if before_making is None:
                raise
            before_making(reached)
            make_folder(name, parent)
            fd = os.open(name, _PASSABLE, dir_fd=parent)
        finally:
            os.close(parent)
    return fd


def make_folder(name: str, folder: int, mode: int = 0o777) -> None:
    """One that is there already keeps its mode."""
    try:
        os.mkdir(name, mode, dir_fd=folder)
    except FileExistsError:
        if not stat.S_ISDIR(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
            raise


class Tree:
    """The entry `name` of `folder`, and all below it. Its paths are "" for that entry, else like "/sub/file"."""

    def __init__(self, folder: int, name: str, shown: str) -> None:
        self.shown = shown
        self._folder = folder
        self._name = name
        self._open: tuple[str, int] | None = None

    def __enter__(self) -> Tree:
        return self

    def __exit__(self, *_: object) -> None:
        if self._open:
            os.close(self._open[1])
            self._open = None

    def locate(self, path: str) -> tuple[str, int]:
        """The last name of `path`, and a descriptor of its folder that lasts until the next call."""
        if not path:
            return self._name, self._folder
        parent, _, name = path.rpartition("/")
        if self._open is None or self._open[0] != parent:
            if self._open and parent.startswith(self._open[0] + "/"):
                fd = open_folder(parent[len(self._open[0]) :], self._open[1])
            else:
                fd = open_folder(self._name + parent, self._folder)
            self.__exit__()
            self._open = parent, fd
        return name, self._open[1]

    def walk(self, include: Callable[[str], bool] | None = None) -> Iterator[tuple[str, os.stat_result]]:
        """Every entry, each folder before what it holds. What vanishes on the way is left out."""
        status = os.stat(self._name, dir_fd=self._folder, follow_symlinks=False)
        yield "", status
        pending = [""] if stat.S_ISDIR(status.st_mode) else []
        while pending:
            parent = pending.pop()
            for name in self._names(parent):
                path = f"{parent}/{name}"
                found = status_of(*self.locate(path)) if include is None or include(path) else None
                if found is not None:
                    yield path, found
                    if stat.S_ISDIR(found.st_mode):
                        pending.append(path)

    def _names(self, path: str) -> list[str]:
        name, folder = self.locate(path)
        try:
            fd = os.open(name, LISTABLE, dir_fd=folder)
        except OSError as error:
            name_culprit(error, self.shown + path)
            raise
        try:
            return os.listdir(fd)
        finally:
            os.close(fd)
