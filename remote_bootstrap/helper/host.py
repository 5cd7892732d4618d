"""Operations about the helper itself."""

from __future__ import annotations

import os
import sys

from remote_bootstrap.failures import Failure
from remote_bootstrap.names import escape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from remote_bootstrap.helper.call import Call
    from remote_bootstrap.helper.helper import Helper


def describe(call: Call) -> dict[str, Any]:
    """The first request of every link."""
    helper = call.helper
    call.afterwards = lambda: _settle_in(helper)
    try:
        sandbox, problem = call.sandbox.facts(), None
    except Failure as failure:
        sandbox, problem = {"mode": call.sandbox.layout.mode}, failure.message
    system = os.uname()
    return {
        "workspace": escape(helper.workspace),
        "home": escape(helper.home),
        "state": escape(helper.state.run),
        "pid": os.getpid(),
        "hostname": system.nodename,
        "platform": sys.platform,
        "machine": system.machine,
        "python": escape(sys.executable),
        "python_version": sys.version.split()[0],
        "sandbox": sandbox,
        "sandbox_problem": problem,
    }


def _settle_in(helper: Helper) -> None:
    helper.state.sweep()
    if os.environ.get("XDG_SESSION_ID"):  # a login that logind may end, and with it the link's chance to resume
        from remote_bootstrap.jobs import survival

        survival.secure()


def environment(call: Call) -> dict[str, Any]:
    variables = call.sandbox.environment()
    return {
        "variables": {escape(name): escape(value) for name, value in variables.items()},
        "warning": call.helper.login.warning,
    }


def denial(call: Call, *, text: str) -> str | None:
    return call.sandbox.denial(text)


def ping(call: Call) -> None:
    pass


def close_owner(call: Call, *, key: int) -> None:
    call.helper.close_owner(key)
