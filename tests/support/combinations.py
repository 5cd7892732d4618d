"""The transports, sandboxes and host Pythons on which one contract suite runs."""

import os
import shlex
from dataclasses import dataclass

from tests.support import leaks
from tests.support.tools import tool_path


@dataclass(frozen=True)
class Combination:
    transport: str
    sandbox: str
    version: str | None = None

    def __str__(self):
        return "-".join(filter(None, (self.transport, self.sandbox, self.version)))

    @property
    def python(self):
        return tool_path(f"python{self.version}/bin/python3") if self.version else "/usr/bin/python3"

    def fields(self, host, workspace):
        common = {"workspace": str(workspace), "sandbox": {"backend": self.sandbox}}
        if self.transport == "local":
            return {**common, "kind": "local", "python": self._as_account(host)}
        reach = {"host": host.alias, "ssh_config": host.ssh_config, "transport": self.transport}
        return {**common, **reach, "python": self.python}

    def _as_account(self, host):
        """A launcher, so that a local helper too has the throwaway account's rights and home."""
        path = host.etc / f"python-{self}"
        if not path.exists():
            become = shlex.join(leaks.tagging(host.tag))
            if os.getuid() == 0:
                become += f" setpriv --reuid {host.uid} --regid {host.gid} --clear-groups"
            env = f"HOME={shlex.quote(str(host.home))} USER={host.user} SHELL=/bin/bash PATH=/usr/bin:/bin"
            path.write_text(f'#!/bin/sh\ncd /\nexec {become} env -i {env} {self.python} "$@"\n')
            path.chmod(0o755)
        return str(path)


DEFAULT = Combination("asyncssh", "bubblewrap")
LANDLOCK = Combination("asyncssh", "landlock", "3.8")
SMOKE = (DEFAULT, LANDLOCK, Combination("local", "bubblewrap", "3.15"), Combination("openssh", "landlock"))
# Every transport with every sandbox, and every Python with every sandbox.
EVERY = (*SMOKE, Combination("local", "landlock", "3.15"), Combination("openssh", "bubblewrap", "3.8"))
