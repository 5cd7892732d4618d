"""The private folder for our socket, spill files and jobs."""

from __future__ import annotations

import fcntl
import os
import socket
import stat
import time

from remote_bootstrap.attach import SOCKET_NAME
from remote_bootstrap.failures import Failure
from remote_bootstrap.paths import is_within

_ABANDONED_AFTER_S = 60


def bases(home: str) -> list[str]:
    """Where the folder may be, best first."""
    name = f"ptc-ssh-{os.geteuid()}"
    places = (os.path.join(home, ".local/state"), "ptc-ssh"), ("/var/tmp", name), ("/tmp", name)
    return [os.path.join(os.path.realpath(parent), child) for parent, child in places]


def host_folder(base: str) -> str:
    """A home may be shared between machines, whose sockets and process ids mean nothing to each other."""
    return os.path.join(base, os.uname().nodename.replace("/", "_"))


def make_private(path: str) -> None:
    os.makedirs(path, 0o700, exist_ok=True)
    status = os.lstat(path)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
        raise OSError(f"{path} is not a folder of this account")
    if status.st_mode & 0o077:
        os.chmod(path, 0o700)


def remove_if_empty(*folders: str) -> None:
    for folder in folders:
        try:
            os.rmdir(folder)
        except OSError:
            return


class State:
    """`root` lasts; `run` is this helper's own, and holds `spill`."""

    def __init__(self, home: str, writable: list[str]) -> None:
        problems = []
        for base in sorted(bases(home), key=lambda base: any(is_within(base, root) for root in writable)):
            # A helper that is closing may remove an empty parent under us, which a second try gets past.
            for _ in range(3):
                try:
                    self._create(base)
                    return
                except FileNotFoundError:
                    continue
                except OSError as error:
                    problems.append(f"{base}: {error.strerror or error}")
                    break
        raise Failure("NO_STATE_FOLDER", f"no private folder could be made ({'; '.join(problems)}); free one of them")

    def _create(self, base: str) -> None:
        self.base, self.root = base, host_folder(base)
        make_private(base)
        make_private(self.root)
        self.run = os.path.join(self.root, "run-" + os.urandom(6).hex())
        self.spill = os.path.join(self.run, "spill")
        self.empty_file = os.path.join(self.run, "empty")
        os.mkdir(self.run, 0o700)
        try:
            # The lock lasts as long as this process, which is how later helpers know that the folder is in use.
            self._lock = lock_folder(self.run, fcntl.LOCK_SH)
            os.mkdir(self.spill, 0o700)
            os.close(os.open(self.empty_file, os.O_CREAT | os.O_WRONLY, 0o400))
            self.listener = socket.socket(socket.AF_UNIX)
            os.chdir(self.run)  # A socket's address holds only about 100 bytes.
            self.listener.bind(SOCKET_NAME)
            self.listener.listen()
        except OSError:
            self.remove()
            raise
        finally:
            os.chdir("/")

    def sweep(self) -> None:
        """Remove what killed helpers left."""
        for name in os.listdir(self.root):
            path = os.path.join(self.root, name)
            try:
                if name.startswith("run-") and time.time() - os.lstat(path).st_mtime > _ABANDONED_AFTER_S:
                    os.close(lock_folder(path, fcntl.LOCK_EX))
                    _remove_tree(path)
            except OSError:
                continue

    def remove(self) -> None:
        _remove_tree(self.run)
        remove_if_empty(self.root, self.base)


def lock_folder(folder: str, kind: int) -> int:
    fd = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except OSError:
        if kind == fcntl.LOCK_EX:
            os.close(fd)
            raise
    return fd


def _remove_tree(path: str) -> None:
    """Our own folders are shallow, and this spares every closing helper the import of `shutil`."""
    for folder, _, names in os.walk(path, topdown=False):
        for name in names:
            os.unlink(os.path.join(folder, name))
        remove_if_empty(folder)
