"""Knowing cheaply, before each operation, that what a scan of the file system found still holds."""

from __future__ import annotations

import os
import stat
import time
from itertools import starmap

# A change within the clock tick of a scan may leave the timestamp as the scan saw it.
_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000


def _signature(path: str, contents: bool) -> tuple[int, int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino, stat.S_IFMT(status.st_mode), status.st_ctime_ns if contents else 0


class Watch:
    def __init__(self) -> None:
        self._seen: dict[tuple[str, bool], tuple[int, int, int] | None] = {}
        self._racy = False
        self._real_folders: dict[str, str] = {"/": "/"}

    def holds(self) -> bool:
        seen = self._seen.copy()  # The planner of another policy may be adding to it.
        return not self._racy and list(starmap(_signature, seen)) == list(seen.values())

    def include(self, other: Watch) -> None:
        self._seen.update(other._seen)
        self._racy |= other._racy

    def note(self, path: str, contents: bool = True) -> bool | None:
        """Watch a file's bytes or a folder's entries, or without `contents` only which file is at `path`.

        Returns whether it is a folder, or `None` if there is nothing.
        """
        key = path, contents
        if key not in self._seen:
            self._seen[key] = _signature(path, contents)
        seen = self._seen[key]
        if seen is None:
            return None
        self._racy |= abs(time.time_ns() - seen[2]) < (_TICK_NS if seen[2] % 10**9 else _COARSE_TICK_NS)
        return seen[1] == stat.S_IFDIR

    def resolve(self, path: str) -> tuple[str, bool | None]:
        """The real path and what is there, watched through its folders, which many paths share."""
        folder, name = os.path.split(path)
        if name in ("", ".", ".."):
            real = os.path.realpath(path)
            return real, self.note(real, False)
        real = os.path.join(self._real_folder(folder), name)
        seen = _signature(real, False)
        if seen is not None and seen[1] == stat.S_IFLNK:
            real = os.path.realpath(real)
            return real, self.note(real, False)
        return real, None if seen is None else seen[1] == stat.S_IFDIR

    def _real_folder(self, folder: str) -> str:
        if folder not in self._real_folders:
            real = self._real_folders[folder] = os.path.realpath(folder)
            # A folder that is absent shows up as a change of its parent.
            if os.path.lexists(folder):
                self.note(real)
            if real != folder or not os.path.lexists(folder):
                self._real_folder(os.path.dirname(folder))
        return self._real_folders[folder]
