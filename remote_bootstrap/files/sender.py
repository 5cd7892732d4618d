"""The sending end of a transfer."""

from __future__ import annotations

import errno
import os
import stat
from collections import deque

from remote_bootstrap.descriptors import CHUNK
from remote_bootstrap.files import nofollow
from remote_bootstrap.files.parcels import BATCH, END, FILE, FOLDER, LINK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Sequence

    from remote_bootstrap.files.parcels import Batch, Channel, Tally

_BATCHES_AHEAD = 64
_EARLY_BATCHES = 3  # These keep the receiver busy during the walk. More would hold back the total for progress.
_CHEAPER_THAN_ASKING = 256 * 1024


class Sender:
    def __init__(self, channel: Channel, tree: nofollow.Tree, tally: Tally) -> None:
        self._channel, self._tree, self._tally = channel, tree, tally
        self._offered: deque[Batch] = deque()
        self._early = _EARLY_BATCHES

    def run(self, include: Callable[[str], bool] | None, exclude: Sequence[str]) -> None:
        batch: Batch = []
        for path, status in self._tree.walk(_excluding(exclude, include) if exclude else include):
            if stat.S_ISREG(status.st_mode):
                batch.append((path, status.st_mode, status.st_size, status.st_mtime_ns))
                if len(batch) == BATCH:
                    self._offer(batch)
                    batch = []
            else:
                self._send_other(path, status)
        if self._offered or sum(size for _, _, size, _ in batch) > _CHEAPER_THAN_ASKING:
            self._offer(batch)
        else:
            self._send_files(batch)
        while self._offered:
            self._send_wanted()
        self._channel.put_entry(END)
        self._channel.flush()

    def _send_other(self, path: str, status: os.stat_result) -> None:
        if stat.S_ISDIR(status.st_mode):
            self._channel.put_entry(FOLDER, path, status.st_mode)
        elif not path:
            raise OSError(errno.EINVAL, "Not a regular file or a folder", self._tree.shown)
        elif stat.S_ISLNK(status.st_mode):
            name, folder = self._tree.locate(path)
            target = os.fsencode(os.readlink(name, dir_fd=folder))
            self._channel.put_entry(LINK, path, size=len(target))
            self._channel.put(target)
        else:
            self._tally.skip(path, "not a file, folder or link")

    def _offer(self, batch: Batch) -> None:
        self._channel.put_offers(batch)
        self._channel.flush()
        self._offered.append(batch)
        self._tally.total_bytes += sum(size for _, _, size, _ in batch)
        if len(self._offered) > _BATCHES_AHEAD or (self._early and self._channel.has_input):
            self._early = max(self._early - 1, 0)
            self._send_wanted()

    def _send_wanted(self) -> None:
        batch = self._offered.popleft()
        answers = self._channel.take(len(batch))
        self._tally.total_bytes -= sum(size for _, _, size, _ in batch)
        self._send_files([entry for entry, wanted in zip(batch, answers) if wanted])

    def _send_files(self, batch: Batch) -> None:
        self._tally.total_bytes += sum(size for _, _, size, _ in batch)
        for path, _, _, _ in batch:
            try:
                fd, status = nofollow.open_regular(*self._tree.locate(path))
                try:
                    self._send_file(path, fd, status)
                finally:
                    os.close(fd)
            except OSError as error:
                if not path or error.errno != errno.ENOENT:
                    nofollow.name_culprit(error, self._tree.shown + path)
                    raise
                self._tally.skip(path, "removed during the transfer")

    def _send_file(self, path: str, fd: int, status: os.stat_result) -> None:
        """A file that grows is sent as it was. Its older mtime then marks the copy as out of date."""
        size = status.st_size
        data = os.read(fd, min(size, CHUNK) or CHUNK)
        if size <= CHUNK and len(data) != size:  # The kernel's own files give no true size.
            data += b"".join(nofollow.chunks(fd))
            size = len(data)
        self._channel.put_entry(FILE, path, status.st_mode, size, status.st_mtime_ns)
        while True:
            self._channel.put(data)
            self._tally.moved(len(data))
            size -= len(data)
            if not size:
                return
            data = os.read(fd, min(size, 4 * CHUNK))
            if not data:
                raise nofollow.os_error(errno.EIO, "The file shrank while it was being sent")


def _excluding(patterns: Sequence[str], include: Callable[[str], bool] | None) -> Callable[[str], bool]:
    from remote_bootstrap.search.globs import matcher

    excluded = [matcher(pattern.rstrip("/")) for pattern in patterns]
    return lambda path: not any(matches(path) for matches in excluded) and (include is None or include(path))
