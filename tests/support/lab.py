"""Keys, certificates, agents and ssh_configs to try against a test host."""

import itertools
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.host import Host, keygen

# A ProxyCommand that needs no netcat.
PROXY = """
import os, select, socket, sys
link = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
while True:
    for ready in select.select([0, link], [], [])[0]:
        data = link.recv(65536) if ready is link else os.read(0, 65536)
        if not data:
            sys.exit()
        os.write(1, data) if ready is link else link.sendall(data)
        if sys.argv[2:]:
            os.write(2, b"still here\\n")
"""


@contextmanager
def certified_host(folder):
    """A host that trusts `.authority` for users, is certified by it, has a second key, and greets in Latin-1."""
    authority, host_key = folder / "authority", folder / "ecdsa"
    keygen(authority)
    ecdsa_key = keygen(host_key, "ecdsa")
    (folder / "banner").write_bytes("Bienvenue à bord\n".encode("latin-1"))
    settings = [
        f"TrustedUserCAKeys {authority}.pub",
        f"HostKey {host_key}",
        f"HostCertificate {folder}/certificate",
        f"Banner {folder}/banner",
        "KexAlgorithms curve25519-sha256",
        "AcceptEnv LAB_*",
    ]
    with Host(sshd_config=settings) as host:
        shutil.copy(sign(authority, host.host_key_file, "-h", "-n", Host.alias), folder / "certificate")
        host.restart()
        host.authority, host.ecdsa_key = authority, ecdsa_key
        yield host


def sign(authority, key, *options):
    subprocess.run(["ssh-keygen", "-q", "-s", authority, "-I", "test", *options, f"{key}.pub"], check=True)
    return Path(f"{key}-cert.pub")


def public(key):
    return Path(f"{key}.pub").read_text().strip()


class Lab(ExitStack):
    """Builds the client's side in `folder`."""

    def __init__(self, host, folder, monkeypatch):
        super().__init__()
        self.host = host
        self.alias = host.alias
        self.folder = folder
        self.setenv = monkeypatch.setenv
        self._numbers = itertools.count()
        monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)

    def file(self, content=""):
        path = self.folder / f"file{next(self._numbers)}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def key(self, kind="ed25519", passphrase="", authorized=False):
        path = self.folder / f"key{next(self._numbers)}"
        line = keygen(path, kind, passphrase)
        if authorized:
            with self.host.authorized_keys.open("a") as file:
                print(line, file=file)
        return path

    def certificate(self, key, validity="-1h:+1h"):
        return sign(self.host.authority, key, "-n", self.host.user, "-V", validity)

    def agent(self, *keys, passphrase="", options=()):
        """Start an agent that holds `keys`, and return its socket."""
        socket = self.folder / f"agent{next(self._numbers)}"
        process = self.enter_context(subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.PIPE))
        self.callback(process.terminate)
        process.stdout.readline()  # It speaks once it listens; the socket's file is there sooner.
        askpass = self.file(f"#!/bin/sh\necho {passphrase}\n")
        askpass.chmod(0o700)
        env = {**os.environ, "SSH_AUTH_SOCK": str(socket), "SSH_ASKPASS": str(askpass), "SSH_ASKPASS_REQUIRE": "force"}
        subprocess.run(["ssh-add", "-q", *options, *keys], env=env, check=True)
        return socket

    def proxy(self):
        """A command that takes a port, and any further word to make it chatter on stderr."""
        return f"{sys.executable} -IS {self.file(PROXY)}"

    def known(self, *lines):
        return f"UserKnownHostsFile {self.file(''.join(line + chr(10) for line in lines))}"

    def config(self, *lines):
        """An ssh_config that starts with `lines`. Its defaults have the good key unless `lines` name another."""
        host = self.host
        defaults = [
            "Host *",
            "HostName 127.0.0.1",
            f"Port {host.port}",
            f"User {host.user}",
            f"HostKeyAlias {self.alias}",
            f"UserKnownHostsFile {host.known_hosts}",
            "GlobalKnownHostsFile /dev/null",
            "StrictHostKeyChecking yes",
        ]
        if not any(line.startswith("IdentityFile") for line in lines):
            defaults.append(f"IdentityFile {host.identity}")
        if "# no alias" in lines:
            defaults.remove(f"HostKeyAlias {self.alias}")
        return str(self.file("\n".join([*lines, *defaults, ""]).encode("latin-1")))

    def hide_ssh(self):
        """Leave only a shell's basics on PATH."""
        folder = self.folder / "bin"
        folder.mkdir()
        for name in ("sh", "true", "false", "cat"):
            (folder / name).symlink_to(shutil.which(name))
        self.setenv("PATH", str(folder))
