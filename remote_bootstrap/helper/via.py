"""Running the launcher that `via` names, with the working helper behind it."""

from __future__ import annotations

import os
import signal
import subprocess

from remote_bootstrap import descriptors
from remote_bootstrap.processes import tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from remote_bootstrap.helper.call import Call

# srun holds output back until a line ends, and copies its input to every task, each of which would do the work.
_FOR_SRUN = {"SLURM_UNBUFFEREDIO": "1", "SLURM_STDINMODE": "0"}
_ONE_TASK = 'unset SLURM_UNBUFFEREDIO SLURM_STDINMODE; [ "${SLURM_PROCID:-0}" = 0 ] || exit 0; '


def launch(call: Call, *, words: list[str], command: str) -> int:
    """No spawner starts it, for a spawner would take the detached jobs behind it for strays and end them."""
    helper = call.helper
    (stdin, stdin_in), (stdout, stdout_in), (stderr, stderr_in) = os.pipe(), os.pipe(), os.pipe()
    descriptors.widen(stdin)
    descriptors.widen(stdout)
    call.pump_in(3, stdin_in)
    call.pump_out(1, stdout)
    call.pump_out(2, stderr)
    try:
        argv = [*words, "sh", "-c", _ONE_TASK + command if words else command]
        env = {**helper.login.whole(), **_FOR_SRUN}
        launcher = subprocess.Popen(
            argv, stdin=stdin, stdout=stdout_in, stderr=stderr_in, cwd=helper.home, env=env, start_new_session=True
        )
    finally:
        descriptors.close_all((stdin, stdout_in, stderr_in))
    ended, ended_in = os.pipe()

    def reap() -> None:
        launcher.wait()
        os.close(ended_in)

    helper.workers.submit(reap)
    helper.running.add(launcher)  # The working helper holds the lease; this one must last at least as long.
    try:
        call.wait_readable([ended])
    finally:
        for number in (signal.SIGTERM, signal.SIGKILL):
            if launcher.returncode is None:
                tree.signal_all([-launcher.pid], number)
                descriptors.readable([ended], helper.grace + 1)  # The working helper gives its commands the grace.
        os.close(ended)
        helper.running.discard(launcher)
        helper.busy_at = 0
    return launcher.returncode if launcher.returncode >= 0 else 128 - launcher.returncode
