"""Which of the programs that ptc-ssh can use are on this host."""

from __future__ import annotations

import os
import re

from remote_bootstrap import descriptors, paths
from remote_bootstrap.names import escape
from remote_bootstrap.processes.child import spawn
from remote_bootstrap.programs import node
from remote_bootstrap.sandbox import bubblewrap
from remote_bootstrap.sandbox.defaults import PROVISIONED
from remote_bootstrap.search.engine import find_ripgrep

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from remote_bootstrap.helper.call import Call

_PATIENCE_S = 10
_STRIPS_TYPES = (22, 13)


def find(call: Call, *, name: str) -> dict[str, Any] | None:
    """The `bash`, `node` or `ripgrep` that work would use, if there is one and it runs."""
    env = call.sandbox.environment()
    search_path = env.get("PATH", os.defpath)
    program, search_path = node.wanted(call.helper, search_path) if name == "node" else (name, search_path)
    program = call.helper.path(program) if "/" in program else program
    try:
        path = find_ripgrep(call, env) if name == "ripgrep" else paths.find_program(program, search_path)
        version = path and re.search(r"(\d+)\.(\d+)[.\d]*", _version_text(call, path, env))
    except OSError:
        return None
    if not (path and version):
        return None
    too_old = name == "node" and (int(version[1]), int(version[2])) < _STRIPS_TYPES
    return {"path": escape(path), "version": version[0], "too_old": too_old}


def suffices(call: Call, *, name: str) -> bool:
    found = find(call, name=name)
    return found is not None and not found["too_old"]


def has_bubblewrap(call: Call) -> bool:
    return bool(bubblewrap.candidates(os.path.join(call.helper.home, PROVISIONED)))


def _version_text(call: Call, path: str, env: dict[str, str]) -> str:
    """The program runs confined, since confined work may have written it."""
    output, output_in = os.pipe()
    try:
        try:
            child = spawn(call, [path, "--version"], cwd=call.helper.workspace, env=env, fds={1: output_in})
        finally:
            os.close(output_in)
        with child:
            call.wait_readable([child.fileno()], _PATIENCE_S)
            child.terminate(0)
        ran = child.exit_code == 0 and descriptors.readable([output], 0)
        return os.read(output, 1024).decode(errors="replace") if ran else ""
    finally:
        os.close(output)
