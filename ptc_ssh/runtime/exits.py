"""What the host says about a process that has ended, and how that reads to a model."""

from typing import Literal

from ptc_ssh.config.models import BackendConfig
from ptc_ssh.runtime.types import RunError, RunSpec
from ptc_ssh.services.replies import Reply
from ptc_ssh.services.sandbox import SandboxFacts


class Exit(Reply):
    exit_code: int | None
    signal: str | None
    ended_by: Literal["cancel", "timeout", "memory"] | None
    sandbox: SandboxFacts


def timeout_error(spec: RunSpec, config: BackendConfig) -> RunError:
    return RunError(
        "timeout",
        f"The program passed its deadline of {spec.timeout_ms or 0:.10g} ms, which includes waiting for tools. "
        f"Do less in one run, or ask for a longer timeout (at most {config.max_timeout_ms:.10g} ms).",
    )


def exit_error(exit: Exit, spec: RunSpec, config: BackendConfig, stderr: bytes) -> RunError:
    """For a process that ended without `done`."""
    if exit.ended_by == "timeout":
        return timeout_error(spec, config)
    if exit.ended_by == "memory":
        return RunError(
            "worker-exit",
            f"The program was ended for using more than {config.max_memory_bytes / 2**20:g} MiB of memory "
            "(max_memory_bytes). Work through the data in pieces, or hand it to a command.",
        )
    how = f"was killed by {exit.signal}" if exit.signal else f"exited with code {exit.exit_code}"
    message = f"The program's process {how} before the program had finished. To end early, use `return`."
    if tail := stderr.decode(errors="backslashreplace").strip():
        message += f"\nThe end of its stderr:\n{tail}"
    return RunError("worker-exit", message)
