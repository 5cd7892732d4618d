"""A file that gets its name only once it is complete. Downloads use this on the client too."""

from __future__ import annotations

import errno
import os
import sys

from remote_bootstrap.descriptors import write_all
from remote_bootstrap.files.nofollow import LISTABLE, open_regular, os_error, status_of

# A nameless file goes with its process, even a killed one. Naming it takes /proc.
_NAMELESS = getattr(os, "O_TMPFILE", 0) if os.path.isdir("/proc/self/fd") else 0
_WRITE_BEHIND = 4 * 1024 * 1024


def temporary_name() -> str:
    return f".ptc-ssh-{os.urandom(8).hex()}.tmp"


def sync_folder(folder: int) -> None:
    """Make a change of names durable, where the folder and its file system allow it."""
    try:
        fd = os.open(".", LISTABLE, dir_fd=folder)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL, errno.ENOTSUP):
            raise


def put_link(target: str, name: str, folder: int) -> None:
    """Make a symlink, in place of any file or link of that name."""
    temporary = temporary_name()
    os.symlink(target, temporary, dir_fd=folder)
    try:
        os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        os.unlink(temporary, dir_fd=folder)
        raise


class Staged:
    """A context manager. Leaving it without `publish` leaves nothing behind."""

    def __init__(self, folder: int, mode: int = 0o666) -> None:
        self._folder = folder
        self._temporary: str | None = None
        self._size = self._handed_to_disk = 0
        if _NAMELESS:
            try:
                self.fd = os.open(".", _NAMELESS | os.O_WRONLY, mode, dir_fd=folder)
                return
            except OSError as error:
                if error.errno not in (errno.EOPNOTSUPP, errno.EISDIR, errno.EINVAL):
                    raise
        self._temporary = temporary_name()
        self.fd = os.open(self._temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)

    def __enter__(self) -> Staged:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            os.close(self.fd)
        finally:
            if self._temporary:
                os.unlink(self._temporary, dir_fd=self._folder)

    def write(self, data: bytes) -> None:
        write_all(self.fd, data)
        self._size += len(data)
        if sys.platform == "linux" and self._size - self._handed_to_disk >= _WRITE_BEHIND:
            # This starts the disk on those bytes without waiting, so little is left for the final fsync.
            os.posix_fadvise(self.fd, self._handed_to_disk, 0, os.POSIX_FADV_DONTNEED)
            self._handed_to_disk = self._size

    def take_after(self, name: str, old: os.stat_result, mode: int) -> None:
        """Take `mode`, and as much of the owner, group and attributes of the file `name` as we may."""
        for owner in (old.st_uid, -1):
            try:
                os.fchown(self.fd, owner, old.st_gid)
                break
            except OSError:
                continue
        try:
            self._copy_attributes(name)
            os.fchmod(self.fd, mode & 0o777)  # As in any write, set-id bits go.
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP):  # Some file systems have no modes.
                raise

    def _copy_attributes(self, name: str) -> None:
        """Access control lists are among them."""
        if sys.platform == "linux":
            try:
                source, _ = open_regular(name, self._folder)
                try:
                    for key in os.listxattr(source):
                        if not key.startswith("security."):
                            os.setxattr(self.fd, key, os.getxattr(source, key))
                finally:
                    os.close(source)
            except OSError:
                return

    def publish(self, name: str, *, replace: bool) -> None:
        """Without `replace`, whatever has that name stays, and `FileExistsError` is raised."""
        if not replace:
            try:
                return self._link(name)
            except OSError as error:
                if error.errno not in (errno.EPERM, errno.ENOTSUP):  # Some file systems have no hard links.
                    raise
            if status_of(name, self._folder):
                raise os_error(errno.EEXIST)
        if self._temporary is None:
            temporary = temporary_name()
            self._link(temporary)
            self._temporary = temporary
        os.rename(self._temporary, name, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        self._temporary = None

    def _link(self, name: str) -> None:
        if self._temporary is None:
            os.link(f"/proc/self/fd/{self.fd}", name, dst_dir_fd=self._folder)
            return
        os.link(self._temporary, name, src_dir_fd=self._folder, dst_dir_fd=self._folder, follow_symlinks=False)
        os.unlink(self._temporary, dir_fd=self._folder)
        self._temporary = None
