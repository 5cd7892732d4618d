"""A throwaway account behind a real OpenSSH server on loopback, for tests and benchmarks."""

import itertools
import os
import secrets
import subprocess
from contextlib import ExitStack
from pathlib import Path

from tests.support import leaks
from tests.support.account import throwaway_account
from tests.support.sshd import Sshd


def keygen(path, kind="ed25519", passphrase=""):
    """Make a key pair at `path` and return the public key as `TYPE BASE64`."""
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-a", "1", "-C", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text().strip()


class Host:
    """Use as a context manager. `shell` is the login shell; `sshd_config` holds lines that beat the defaults.

    Started by root, it has an account of its own. Otherwise it is the current user with a separate HOME.
    """

    alias = "testhost"

    def __init__(self, *, shell=None, sshd_config=()):
        self._shell = shell
        self._extra = sshd_config.splitlines() if isinstance(sshd_config, str) else list(sshd_config)
        self._numbers = itertools.count()
        self.tag = 10**12 + secrets.randbelow(10**12)

    def __enter__(self):
        with ExitStack() as stack:
            account = stack.enter_context(throwaway_account(self._shell))
            self.user, self.uid, self.gid, self.home = account.name, account.uid, account.gid, account.home
            self.folder = account.folder
            self.etc = self.folder / "etc"
            self.etc.mkdir(mode=0o755)

            self.identity = self.etc / "client_key"
            self.authorized_keys = self.etc / "authorized_keys"
            self.authorized_keys.write_text(keygen(self.identity) + "\n")
            self.authorized_keys.chmod(0o644)
            self.host_key_file = self.etc / "host_key"
            self.host_key = keygen(self.host_key_file)
            self.known_hosts = self.etc / "known_hosts"
            self.known_hosts.write_text(f"{self.alias} {self.host_key}\n")

            settings = [
                *self._extra,
                f"HostKey {self.host_key_file}",
                f"AuthorizedKeysFile {self.authorized_keys}",
                f"AllowUsers {self.user}",
                f"SetEnv HOME={self.home}",
            ]
            self.sshd = Sshd(self.etc, settings, leaks.tagging(self.tag))
            stack.callback(lambda: leaks.end(leaks.processes_of(self)))
            stack.callback(self.sshd.stop)
            self.sshd.start()
            self.port = self.sshd.port
            self.ssh_config = self.write_ssh_config()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exc_info):
        self._stack.close()

    def write_ssh_config(self, *lines, port=None):
        """Write one more ssh_config for `alias` and return its path. `lines` beat the defaults."""
        settings = [
            *lines,
            "HostName 127.0.0.1",
            f"Port {port or self.port}",
            f"User {self.user}",
            f"IdentityFile {self.identity}",
            "IdentitiesOnly yes",
            "IdentityAgent none",
            f"HostKeyAlias {self.alias}",
            f"UserKnownHostsFile {self.known_hosts}",
            "GlobalKnownHostsFile /dev/null",
            "StrictHostKeyChecking yes",
        ]
        path = self.etc / f"ssh_config.{next(self._numbers)}"
        path.write_text(f"Host {self.alias}\n" + "".join(f"  {line}\n" for line in settings))
        return str(path)

    def target(self, workspace=None):
        return self.alias if workspace is None else f"{self.alias}:{workspace}"

    def new_workspace(self):
        path = self.folder / f"workspace{next(self._numbers)}"
        path.mkdir()
        self.chown(path)
        return path

    def chown(self, path):
        """Give `path`, and all below it, to the account. Symlinks are not followed."""
        if os.getuid() != self.uid:
            subprocess.run(["chown", "-hR", f"{self.uid}:{self.gid}", path], check=True)

    def start(self):
        self.sshd.start()

    def stop(self):
        """Stop listening and drop every connection. What the account started goes on running."""
        self.sshd.stop()

    def restart(self):
        self.stop()
        self.start()
