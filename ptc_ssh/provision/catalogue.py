"""The programs that can be provisioned, and what the steps of provisioning share."""

from collections.abc import Callable
from typing import NamedTuple

from ptc_ssh.errors import OperationError


class Program(NamedTuple):
    executable: str
    """Its name in the `bin` folder."""
    spec: str
    """What conda-forge is asked for."""


PROGRAMS = {
    "python": Program("python3", "python 3.15.*"),
    "node": Program("node", "nodejs 26.*"),
    "ripgrep": Program("rg", "ripgrep"),
    "bubblewrap": Program("bwrap", "bubblewrap"),
}

Progress = Callable[[str, int, int | None], None]
"""Takes the step, its bytes so far, and their total if that is known. Any thread may call it."""


def failure(message: str) -> OperationError:
    return OperationError("PROVISION_FAILED", message)
