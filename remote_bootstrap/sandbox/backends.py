"""The backends that may be able to hold a policy on this host, best first."""

from __future__ import annotations

import os
import sys
from functools import partial

from remote_bootstrap.failures import Failure
from remote_bootstrap.paths import is_within
from remote_bootstrap.sandbox import defaults
from remote_bootstrap.sandbox.layout import WRITE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

    from remote_bootstrap.helper.helper import Helper
    from remote_bootstrap.sandbox.layout import Layout
    from remote_bootstrap.sandbox.mechanism import Mechanism
    from remote_bootstrap.sandbox.policy import Planner


class Backends:
    def __init__(self, helper: Helper, policy: dict[str, Any], planner: Planner | None) -> None:
        self._helper = helper
        self._policy = policy
        self._planner = planner
        self._made: dict[str, Mechanism] = {}

    def candidates(self, layout: Layout) -> Iterator[tuple[str, Callable[[], Mechanism]]]:
        """Each name, with a function that gives every thread the same backend or raises `Failure`."""
        helper, policy, planner = self._helper, self._policy, self._planner
        if planner is None or sys.platform != "linux":
            return
        common = policy["network"], _expand(policy["devices"]), [*defaults.NAME_SERVICES, *planner.revealed]
        if policy["backend"] != "landlock":
            from remote_bootstrap.sandbox import bubblewrap

            # One that confined work could have written would run unconfined.
            programs = bubblewrap.candidates(os.path.join(helper.home, defaults.PROVISIONED))
            trusted = [path for path in programs if layout.access(path) != WRITE]
            if not trusted:
                yield "bubblewrap", _not_installed
            for path in trusted:
                arguments = path, *common, helper.state.empty_file
                yield "bubblewrap", partial(self._make, path, bubblewrap.Bubblewrap, *arguments)
        if policy["backend"] != "bubblewrap":
            from remote_bootstrap.sandbox.landlock import Landlock

            # Programs reach what commands serve in the workspace, unless it is where agents and tmux listen.
            is_broad = any(is_within(os.path.realpath(folder), helper.workspace) for folder in (helper.home, "/tmp"))
            shared = None if is_broad else helper.workspace
            yield "landlock", partial(self._make, "landlock", Landlock, *common, shared, planner.hidden_by_user)

    def _make(self, key: str, kind: Callable[..., Mechanism], *arguments: Any) -> Mechanism:
        return self._made.setdefault(key, kind(*arguments))


def _not_installed() -> Mechanism:
    raise Failure("SANDBOX_UNAVAILABLE", "bwrap is not on the PATH, outside the writable folders")


def _expand(patterns: list[str]) -> list[str]:
    if not patterns:
        return []
    import glob

    devices = sorted({os.path.realpath(path) for pattern in patterns for path in glob.glob(pattern)})
    for device in devices:
        if not device.startswith("/dev/"):
            raise Failure("BAD_POLICY", f"`sandbox.devices` takes paths under /dev, and {device} is not one")
    return devices
