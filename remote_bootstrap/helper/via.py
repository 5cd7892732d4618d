"""Running the launcher that `via` names, with the working helper behind it."""

from __future__ import annotations

import os
import signal

from remote_bootstrap import descriptors
from remote_bootstrap.processes.child import spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from remote_bootstrap.helper.call import Call


def launch(call: Call, *, argv: list[str]) -> int:
    helper = call.helper
    (stdin, stdin_in), (stdout, stdout_in), (stderr, stderr_in) = os.pipe(), os.pipe(), os.pipe()
    descriptors.widen(stdin)
    descriptors.widen(stdout)
    call.pump_in(3, stdin_in)
    call.pump_out(1, stdout)
    call.pump_out(2, stderr)
    try:
        # It outlives this helper so that detached jobs behind it can; the working helper ends when its input does.
        fds = {0: stdin, 1: stdout_in, 2: stderr_in}
        child = spawn(call, argv, cwd=helper.home, env=helper.login.whole(), fds=fds, outlive=True)
    finally:
        descriptors.close_all((stdin, stdout_in, stderr_in))
    helper.running.add(child)  # The working helper holds the lease; this one must last at least as long.
    try:
        with child:
            call.wait_readable([child.fileno()])
            child.wait()
    finally:
        helper.running.discard(child)
        helper.busy_at = 0
    return 128 + getattr(signal, child.signal or "", 0) if child.exit_code is None else child.exit_code
