"""How a resident begins: it confines itself and says so. It imports little, as another interpreter may take over."""

from __future__ import annotations

import _socket
import os
import sys

from remote_bootstrap import boot, linux
from remote_bootstrap.processes import messages

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def main(confinement: tuple[int, bytes | None, bool] | None, then: tuple[str, dict[str, Any]], execute: bool) -> None:
    try:
        os.setsid()
    except PermissionError:  # bubblewrap has done it.
        pass
    serve = None if execute else boot.resolve("processes.inside.serve")  # The rules may hide the modules that it needs.
    handles = []
    if confinement is not None:
        rulesets, program, has_mounts = confinement
        if has_mounts:
            handles = [os.open(path, os.O_RDONLY) for path in ("/proc/self/ns/mnt", "/proc/self/mountinfo")]
        linux.give_up_privileges()
        for fd in range(3, 3 + rulesets):
            linux.enter_ruleset(fd)
            os.close(fd)
        if program is not None:
            linux.install_filter(program)
    if serve is not None:
        serve(*then, handles)
        return
    control = _socket.socket(fileno=0)
    messages.report(control, "ready", 0, handles)
    python, env = then
    try:
        os.execve(python, [python, "-X", "utf8", "-c", boot.FIRST_STAGE], env)
    except OSError as error:
        sys.exit(f"{python}: {error.strerror}")
