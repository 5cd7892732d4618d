"""The SSH servers of docker/, on whichever engine `scripts/setup-containers` chose."""

import functools
import os
import re
import secrets
import shutil
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from tests.support.host import keygen
from tests.support.sshd import free_port

LIMITS = ["--ulimit", "nofile=1024:1024", "--ulimit", "nproc=4096:4096"]


@functools.cache
def engine():
    if shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True).returncode == 0:
        return ("docker",)
    if os.getuid() != 0:
        pytest.skip("needs a Docker engine, or root")
    return ("podman", "--runtime", "runc")


def _engine_says(*arguments):
    done = subprocess.run([*engine(), *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, f"{done.stdout}\n(scripts/setup-containers builds the images)"
    return done.stdout


@dataclass(frozen=True)
class Container:
    name: str
    """Also its alias in `ssh_config`."""
    ssh_config: os.PathLike

    @property
    def fields(self):
        return {"host": self.name, "ssh_config": str(self.ssh_config), "workspace": "/workspace"}

    @property
    def options(self):
        return ["-b", f"{self.name}:/workspace", "-F", self.ssh_config]

    def sh(self, command):
        return _engine_says("exec", "--user", "agent", self.name, "sh", "-c", command)

    def log(self):
        return _engine_says("logs", self.name)


@contextmanager
def container(target, folder, *ssh_options):
    """Containers that share `folder` share an ssh_config. Each listens on a free port of this machine's loopback."""
    name, port = f"ptc-test-{target}-{secrets.token_hex(4)}", free_port()
    started = Container(name, folder / "ssh_config")
    key, known_hosts = folder / f"{name}.key", folder / f"{name}.known_hosts"
    options = ["--name", name, "--hostname", name, "--network", "host", "--env", f"AUTHORIZED_KEYS={keygen(key)}"]
    sshd_options = ["-p", str(port), "-o", "ListenAddress=127.0.0.1"]
    try:
        _engine_says("run", "--detach", *options, *LIMITS, f"localhost/ptc-ssh-test-{target}", *sshd_options)
        deadline = time.monotonic() + 30
        while "Server listening" not in (log := started.log()):
            assert time.monotonic() < deadline, log
            time.sleep(0.05)
        known_hosts.write_text(f"[127.0.0.1]:{port} {re.search('Host key: (.*)', log)[1]}\n")
        lines = [f"Host {name}", *ssh_options, "HostName 127.0.0.1", f"Port {port}", "User agent"]
        lines += [f"IdentityFile {key}", f"UserKnownHostsFile {known_hosts}", "StrictHostKeyChecking yes"]
        with started.ssh_config.open("a") as file:
            print(*lines, sep="\n", file=file)
        yield started
    finally:
        subprocess.run([*engine(), "kill", name], capture_output=True)
        subprocess.run([*engine(), "rm", "--force", name], capture_output=True)
