"""Hosts whose account a test may rearrange."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import ptc_ssh

# All that starting a helper and provisioning may use.
BASICS = "sh bash cat dd env find getconf gzip head mkdir mv rm rmdir sha256sum sleep tail tar tr uname wc"


def reach(host, **fields):
    return ptc_ssh.connect(**{"host": host.alias, "ssh_config": host.ssh_config, **fields})


def options(host):
    return ["-b", host.alias, "-F", host.ssh_config]


def ptc(*arguments, **env):
    command = [sys.executable, "-m", "ptc_ssh.cli", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | env, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def put(host, name, content, mode=0o644):
    """A file in the account's home."""
    path = host.home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    path.chmod(mode)
    host.chown(host.home)
    return path


def restrict_path(host, *, without=(), **programs):
    """Leave a bash login with only the basics, and `programs`, on its PATH."""
    folder = host.home / "only"
    folder.mkdir()
    for name, path in ({name: shutil.which(name) for name in BASICS.split()} | programs).items():
        if name not in without:
            (folder / name).symlink_to(path)
    for name in (".bashrc", ".profile"):
        put(host, name, f"export PATH={folder}\n")


def empty_home(host):
    host.home.chmod(0o755)
    for path in host.home.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def sudo_rule(host, run_as, command="ALL"):
    """Let the host's account run `command` as another, with no password."""
    path = Path("/etc/sudoers.d", host.user)
    try:
        path.touch(0o440)
        path.write_text(f"{host.user} ALL=({run_as}) NOPASSWD: {command}\n")
        yield
    finally:
        path.unlink()
