"""Running one program: its descriptors are relayed to the client, which speaks the control protocol with it."""

from __future__ import annotations

import os
import time

from remote_bootstrap.failures import Cancelled, Failure
from remote_bootstrap.names import escape, unescape
from remote_bootstrap.processes.child import decode_status
from remote_bootstrap.programs.delivery import Delivery
from remote_bootstrap.programs.pool import Pool
from remote_bootstrap.sandbox.layout import HIDDEN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from remote_bootstrap.helper.call import Call
    from remote_bootstrap.programs.pool import Keeper

_CONTROL = 7
_QUICK_S = 0.01  # A program that ends this soon spares its keeper the order to watch its memory.


def warm(call: Call, *, language: str) -> None:
    _pool(call, language).fill()


def run(call: Call, *, language: str, cwd: str, timeout_ms: float | None) -> dict[str, Any]:
    deadline = None if timeout_ms is None else time.monotonic() + timeout_ms / 1000
    helper, pool = call.helper, _pool(call, language)
    folder = helper.path(unescape(cwd))
    if not os.path.isdir(folder) or (folder != helper.workspace and _is_hidden(call, folder)):
        raise Failure("BAD_CWD", f"the working directory {escape(folder)} is not a folder that programs can enter")
    boot = call.read(_CONTROL) if call.can_read(_CONTROL) else b""
    keeper = pool.take(boot)
    (stdout, stderr, control, replies), keeper.fds = keeper.fds, []
    delivery = helper.deliveries[call.id] = Delivery(helper.connection.loop, replies)
    helper.running.add(call)
    word, ended_by = "", None
    try:
        for port, fd in ((1, stdout), (2, stderr), (_CONTROL, os.dup(control))):
            call.pump_out(port, fd)
        call.pump_in(_CONTROL, control, boot[keeper.accepted :])
        # The program starts last, so that what it prints before a call is not overtaken by the call.
        delivery.begin(escape(folder))
        ended_by = _wait(call, keeper, deadline)
        if ended_by:
            keeper.tell("kill")
        word, status = keeper.outcome()
    finally:
        if word:
            call.afterwards = lambda: pool.give_back(keeper, True)
        else:
            pool.give_back(keeper, False)
        helper.running.discard(call)
        del helper.deliveries[call.id]
        delivery.close()
        call.sandbox.process_ended()
    exit_code, signal = decode_status(status)
    ended_by = ended_by if word == "killed" else "memory" if word == "memory" else None
    return {"exit_code": exit_code, "signal": signal, "ended_by": ended_by, "sandbox": call.sandbox.facts()}


def _is_hidden(call: Call, folder: str) -> bool:
    return call.sandbox.layout.access(os.path.realpath(folder)) == HIDDEN


def _pool(call: Call, language: str) -> Pool:
    pools = call.sandbox.pools
    pool: Pool = pools.get(language) or pools.setdefault(language, Pool(call.helper, call.sandbox, language))
    return pool


def _wait(call: Call, keeper: Keeper, deadline: float | None) -> str | None:
    """Why the program has to be ended, or `None` if it has."""
    try:
        if call.wait_readable([keeper.fileno()], _QUICK_S):
            return None
        keeper.tell("watch", call.helper.settings["max_memory_bytes"])
        while deadline is None or time.monotonic() < deadline:
            if call.wait_readable([keeper.fileno()], deadline and deadline - time.monotonic()):
                return None
    except Cancelled:
        return "cancel"
    return "timeout"
