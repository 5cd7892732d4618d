"""An unprivileged account that lasts as long as a `with` block."""

import fcntl
import getpass
import os
import pwd
import secrets
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int
    folder: Path
    """Holds the home and anything else that goes with the account. It is outside /tmp, which sandboxes can write."""

    @property
    def home(self):
        return self.folder / "home"


@contextmanager
def throwaway_account(shell=None):
    name = f"ptc-test-{secrets.token_hex(4)}"
    as_root = os.getuid() == 0
    if shell and not as_root:
        raise PermissionError("choosing the login shell needs root")
    folder = (Path("/home") if as_root else Path.home() / ".cache") / name
    (folder / "home").mkdir(parents=True)
    folder.chmod(0o755)
    try:
        if as_root:
            with _system_account(name, folder, shutil.which(shell or "bash") or shell) as account:
                yield account
        else:
            yield Account(getpass.getuser(), os.getuid(), os.getgid(), folder)
    finally:
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=False)
        shutil.rmtree(folder)


@contextmanager
def _system_account(name, folder, shell):
    home = folder / "home"
    with _accounts_lock():
        # A random id, so that a new account does not inherit what an earlier one left in /tmp.
        taken = {entry.pw_uid for entry in pwd.getpwall()}
        while (uid := 20_000 + secrets.randbelow(40_000)) in taken:
            pass
        # The password "*" matches nothing, yet leaves the account unlocked for keys.
        options = ["-l", "-M", "-U", "-K", "SUB_UID_COUNT=0", "-K", "SUB_GID_COUNT=0", "-p", "*"]
        subprocess.run(["/usr/sbin/useradd", *options, "-u", str(uid), "-d", home, "-s", shell, name], check=True)
    try:
        gid = pwd.getpwnam(name).pw_gid
        os.chown(home, uid, gid)
        yield Account(name, uid, gid, folder)
    finally:
        _end_processes(uid)
        _remove_temporary_files(uid)
        with _accounts_lock():
            subprocess.run(["/usr/sbin/userdel", "-f", name], check=True, capture_output=True)


@contextmanager
def _accounts_lock():
    """useradd polls its own lock once a second, which stalls parallel test runs."""
    with open("/run/ptc-ssh-test-accounts.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _end_processes(uid):
    for _ in range(200):
        alive = [
            process
            for process in psutil.process_iter(["uids", "status"])
            if process.info["uids"].real == uid and process.info["status"] != psutil.STATUS_ZOMBIE
        ]
        if not alive:
            return
        for process in alive:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        time.sleep(0.01)


def _remove_temporary_files(uid):
    for folder in ("/tmp", "/var/tmp", "/dev/shm"):
        for path in Path(folder).iterdir():
            with suppress(FileNotFoundError):
                if path.lstat().st_uid == uid:
                    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
