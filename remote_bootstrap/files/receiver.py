"""The receiving end of a transfer. It trusts nothing that it is sent, and follows no link."""

from __future__ import annotations

import errno
import os
import stat

from remote_bootstrap.files import nofollow
from remote_bootstrap.files.parcels import ASK, BATCH, END, FOLDER, LINK, OFFER, broken
from remote_bootstrap.files.staging import Staged, put_link, sync_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from remote_bootstrap.files.parcels import Channel, Tally

_MAX_LINK = 4096


class Receiver:
    """Each side supplies its own destination and rules."""

    def __init__(self, channel: Channel, tally: Tally) -> None:
        self._channel, self._tally = channel, tally
        self._answers = bytearray()
        self._all_new = False

    def open_destination(self, is_folder: bool) -> nofollow.Tree:
        raise NotImplementedError

    def permit(self, path: str, kind: int | None) -> None:
        """Raise if `path` may not be made as that kind of entry, or with `None`, looked at."""

    def accepts_link(self, path: str, target: str) -> bool:
        return True

    def run(self) -> None:
        entry = self._channel.take_entry()
        if entry[1] or entry[0] in (LINK, ASK, END):
            raise broken("the other side began with neither a file nor a folder")
        is_folder = entry[0] == FOLDER
        with self.open_destination(is_folder) as self._tree:
            try:
                if is_folder:
                    self._handle(*entry)
                    entry = self._channel.take_entry()
                while entry[0] != END:
                    if entry[0] == ASK:
                        self._answer()
                    elif bool(entry[1]) == is_folder:
                        self._handle(*entry)
                    else:
                        raise broken("the other side sent more than was asked for")
                    entry = self._channel.take_entry()
            except OSError as error:
                nofollow.name_culprit(error, self._tree.shown + entry[1])
                raise

    def _answer(self) -> None:
        self._channel.put(bytes(self._answers))
        self._channel.flush()
        self._answers.clear()

    def _handle(self, kind: int, path: str, mode: int, size: int, mtime_ns: int) -> None:
        if kind == OFFER and self._all_new:
            return self._want(size)
        self.permit(path, None)
        name, folder = self._tree.locate(path)
        old = None if self._all_new else nofollow.status_of(name, folder)
        if kind == FOLDER:
            return self._folder(path, name, folder, old, mode)
        if old and stat.S_IFMT(old.st_mode) not in (stat.S_IFREG, stat.S_IFLNK):
            nofollow.require_regular(old)
        if kind == LINK:
            return self._link(path, name, folder, old, size)
        unchanged = old is not None and _is_same(old, mode, size, mtime_ns)
        self._tally.unchanged += unchanged
        if kind == OFFER:
            self._want(None if unchanged else size)
        elif unchanged:
            for _ in self._channel.pieces(size):
                pass
        else:
            self.permit(path, kind)
            self._file(name, folder, old, mode, size, mtime_ns, durable=not path)

    def _want(self, size: int | None) -> None:
        """Answer an offer. `None` declines it."""
        if len(self._answers) == BATCH:
            raise broken("the other side offered too many files at once")
        self._answers.append(size is not None)
        self._tally.total_bytes += size or 0

    def _folder(self, path: str, name: str, folder: int, old: os.stat_result | None, mode: int) -> None:
        if old is None:
            self.permit(path, FOLDER)
            nofollow.make_folder(name, folder, mode | 0o700)
            self._all_new |= not path
        elif not stat.S_ISDIR(old.st_mode):
            raise nofollow.os_error(errno.ENOTDIR, "A file or link is in the way of a folder")

    def _link(self, path: str, name: str, folder: int, old: os.stat_result | None, size: int) -> None:
        target = os.fsdecode(self._channel.take(size)) if size <= _MAX_LINK else ""
        if not target or "\0" in target:
            raise broken("the other side sent a malformed link")
        if old and stat.S_ISLNK(old.st_mode) and os.readlink(name, dir_fd=folder) == target:
            self._tally.unchanged += 1
        elif self.accepts_link(path, target):
            self.permit(path, LINK)
            put_link(target, name, folder)
            self._tally.files += 1
        else:
            self._tally.skip(path, "a link that leads out of the tree")

    def _file(
        self, name: str, folder: int, old: os.stat_result | None, mode: int, size: int, mtime_ns: int, durable: bool
    ) -> None:
        replaced = old if old and stat.S_ISREG(old.st_mode) else None
        with Staged(folder, mode & 0o700 if replaced else mode) as staged:
            for piece in self._channel.pieces(size):
                staged.write(piece)
                self._tally.moved(len(piece))
            if replaced:
                staged.take_after(name, replaced, _following_execute_bit(replaced.st_mode, mode))
            os.utime(staged.fd, ns=(mtime_ns, mtime_ns))
            if durable:
                os.fsync(staged.fd)
            try:
                staged.publish(name, replace=old is not None)
            except FileExistsError:
                staged.publish(name, replace=True)
        if durable:
            sync_folder(folder)
        self._tally.files += 1


def _is_same(old: os.stat_result, mode: int, size: int, mtime_ns: int) -> bool:
    same_kind = stat.S_ISREG(old.st_mode) and not (old.st_mode ^ mode) & 0o100
    return same_kind and old.st_size == size and old.st_mtime_ns == mtime_ns


def _following_execute_bit(own: int, source: int) -> int:
    if not (own ^ source) & 0o100:
        return own
    return own | (own & 0o444) >> 2 if source & 0o100 else own & ~0o111
