"""Whether the host ends a login's processes when the login ends, and getting out of the way where that is allowed."""

from __future__ import annotations

import os
import re

from remote_bootstrap.processes import tree

_CGROUP = "/proc/self/cgroup"
_LINGER = "/var/lib/systemd/linger"
_BUS_TIMEOUT_S = 5
_LOGIND = ("org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager")
_SYSTEMD = ("org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager")
_LOST = "detached jobs, and work that is waiting for a dropped connection,"


def secure() -> str | None:
    """Move this helper and its processes into a lingering user scope, if they need one and there is one.

    Returns what will not survive and its remedy, or `None` if all will.
    """
    if "SLURM_JOB_ID" in os.environ or re.search(r"slurm.*/job_\d+", _cgroup()):
        return f"this login is part of a Slurm job, so {_LOST} end with that job or step; submit long work with sbatch"
    if not _in_login_scope() or _busctl("get-property", *_LOGIND, "KillUserProcesses") != "b true":
        return None
    import pwd

    user = pwd.getpwuid(os.geteuid()).pw_name
    if os.path.exists(os.path.join(_LINGER, user)) and _enter_user_scope():
        return None
    return (
        f"logind ends a login's processes on this host (KillUserProcesses=yes), so {_LOST} end with the SSH "
        f"connection; run `loginctl enable-linger {user}` there"
    )


def _cgroup() -> str:
    try:
        with open(_CGROUP) as file:
            return file.read()
    except OSError:
        return ""


def _in_login_scope() -> bool:
    return re.search(r"/session-\w+\.scope", _cgroup()) is not None


def _enter_user_scope() -> bool:
    # A sandbox's first process takes all that is in the sandbox with it, so it has to move too.
    pids = [str(pid) for pid in (os.getpid(), *tree.descendants([os.getpid()]))]
    name = f"ptc-ssh-{os.urandom(4).hex()}.scope"
    properties = ["2", "PIDs", "au", str(len(pids)), *pids, "CollectMode", "s", "inactive-or-failed"]
    request = ["StartTransientUnit", "ssa(sv)a(sa(sv))", name, "fail", *properties, "0"]
    if _busctl("--user", "call", *_SYSTEMD, *request) is None:
        return False
    return tree.wait_until(lambda: not _in_login_scope(), _BUS_TIMEOUT_S)  # The reply only says that it is queued.


def _busctl(*arguments: str) -> str | None:
    import subprocess

    try:
        done = subprocess.run(
            ["busctl", *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=_BUS_TIMEOUT_S, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()
