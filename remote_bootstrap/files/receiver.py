"""The receiving end of a transfer. It trusts nothing that it is sent, and follows no link."""

from __future__ import annotations

import errno
import os
import stat

from remote_bootstrap.files import nofollow
from remote_bootstrap.files.parcels import END, FOLDER, LINK, OFFERS, broken
from remote_bootstrap.files.staging import Staged, put_link, sync_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from remote_bootstrap.files.parcels import Channel, Tally

_MAX_LINK = 4096


class Receiver:
    """Each side supplies its own destination and rules."""

    def __init__(self, channel: Channel, tally: Tally) -> None:
        self._channel, self._tally = channel, tally
        self._is_folder = self._all_new = False
        self._path = ""

    def open_destination(self, is_folder: bool) -> nofollow.Tree:
        raise NotImplementedError

    def permit(self, path: str, kind: int | None) -> None:
        """Raise if `path` may not be made as that kind of entry, or with `None`, looked at."""

    def accepts_link(self, path: str, target: str) -> bool:
        return True

    def run(self) -> None:
        entry = self._channel.take_entry()
        if entry[1] or entry[0] in (LINK, END):
            raise broken("the other side began with neither a file nor a folder")
        with self.open_destination(entry[0] == FOLDER) as self._tree:
            try:
                if entry[0] == FOLDER:
                    self._handle(*entry)
                    self._is_folder, entry = True, self._channel.take_entry()
                while entry[0] != END:
                    self._handle(*entry)
                    entry = self._channel.take_entry()
            except OSError as error:
                nofollow.name_culprit(error, self._tree.shown + self._path)
                raise

    def _handle(self, kind: int, path: str, mode: int, size: int, mtime_ns: int) -> None:
        if kind == OFFERS:
            self._channel.put(bytes([self._wants(*offer) for offer in self._channel.take_offers(size)]))
            return self._channel.flush()
        name, folder, old = self._find(path)
        if kind == FOLDER:
            self._folder(path, name, folder, old, mode)
        elif kind == LINK:
            self._link(path, name, folder, old, size)
        elif self._is_unchanged(old, mode, size, mtime_ns):
            for _ in self._channel.pieces(size):
                pass
        else:
            self.permit(path, kind)
            self._file(name, folder, old, mode, size, mtime_ns, durable=not path)

    def _wants(self, path: str, mode: int, size: int, mtime_ns: int) -> bool:
        if not self._all_new and self._is_unchanged(self._find(path)[2], mode, size, mtime_ns):
            return False
        self._tally.total_bytes += size
        return True

    def _find(self, path: str) -> tuple[str, int, os.stat_result | None]:
        """The last name of `path`, its folder, and what is there now."""
        if bool(path) != self._is_folder:
            raise broken("the other side sent more than was asked for")
        self._path = path
        self.permit(path, None)
        name, folder = self._tree.locate(path)
        return name, folder, None if self._all_new else nofollow.status_of(name, folder)

    def _is_unchanged(self, old: os.stat_result | None, mode: int, size: int, mtime_ns: int) -> bool:
        if old is None or not _is_file(old):
            return False
        unchanged = old.st_size == size and old.st_mtime_ns == mtime_ns and not (old.st_mode ^ mode) & 0o100
        self._tally.unchanged += unchanged
        return unchanged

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
        if old and not _is_file(old) and os.readlink(name, dir_fd=folder) == target:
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


def _is_file(old: os.stat_result) -> bool:
    """False for a link. Anything else is not ours to replace."""
    if stat.S_ISREG(old.st_mode):
        return True
    if not stat.S_ISLNK(old.st_mode):
        nofollow.require_regular(old)
    return False


def _following_execute_bit(own: int, source: int) -> int:
    if not (own ^ source) & 0o100:
        return own
    return own | (own & 0o444) >> 2 if source & 0o100 else own & ~0o111
