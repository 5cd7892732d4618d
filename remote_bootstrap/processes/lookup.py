"""What a command starts from: its environment, its directory and its program."""

from __future__ import annotations

import errno
import os

from remote_bootstrap.failures import Failure
from remote_bootstrap.names import escape, unescape
from remote_bootstrap.sandbox.layout import HIDDEN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Mapping

    from remote_bootstrap.helper.call import Call

SHELL_STATUS = {"EXECUTABLE_NOT_FOUND": 127, "NOT_EXECUTABLE": 126}
PLAIN_OUTPUT = {"NO_COLOR": "1", "TERM": "dumb", "PAGER": "cat", "GIT_PAGER": "cat"}
"""What a model's commands get, so that nothing draws colours or waits in a pager."""
# Linux refuses an argument of 128 KiB, which a here-document easily reaches.
_ARGUMENT_CHARACTERS = 32_000


def bash_argv(command: str) -> list[str]:
    if len(command) <= _ARGUMENT_CHARACTERS:
        return ["bash", "-c", command]
    parts = (command[start : start + _ARGUMENT_CHARACTERS] for start in range(0, len(command), _ARGUMENT_CHARACTERS))
    return ["bash", "-c", 'printf -v _script %s "$@"; set --; eval "$_script"', "bash", *parts]


def environment(call: Call, changes: Mapping[str, str | None]) -> dict[str, str]:
    variables = call.sandbox.environment()
    for name, value in changes.items():
        if value is None:
            variables.pop(unescape(name), None)
        else:
            variables[unescape(name)] = unescape(value)
    return variables


def directory(call: Call, cwd: str | None) -> str:
    """Checked here, so that a failure to start is the program's fault and not the directory's."""
    path = call.helper.workspace if not cwd else call.helper.path(unescape(cwd))
    try:
        os.stat(path + "/.")
    except ValueError:
        raise Failure("BAD_CWD", "the directory's name holds a NUL character", errno.EINVAL) from None
    except OSError as error:
        message = f"cannot run in {escape(path)} ({error.strerror}); create it, or name another directory"
        raise Failure("BAD_CWD", message, error.errno) from None
    return path


def cannot_start(program: str, error: OSError) -> Failure:
    if error.errno == errno.ENOENT:
        return Failure("EXECUTABLE_NOT_FOUND", f"{escape(program)}: command not found", error.errno)
    refused = error.errno in (errno.EACCES, errno.EPERM, errno.ENOEXEC, errno.EISDIR, errno.ENOTDIR)
    return Failure("NOT_EXECUTABLE" if refused else "SPAWN_FAILED", f"{escape(program)}: {error.strerror}", error.errno)


def executable(call: Call, name: str, variables: Mapping[str, str]) -> str:
    """Relative entries of PATH are passed over: what they find depends on the directory."""
    folders = [folder for folder in variables.get("PATH", os.defpath).split(":") if os.path.isabs(folder)]
    layout = call.sandbox.layout
    for path in [name] if os.path.isabs(name) else [os.path.join(folder, name) for folder in folders]:
        if os.path.isfile(path) and os.access(path, os.X_OK) and layout.access(os.path.realpath(path)) != HIDDEN:
            return path
    where = "is not an executable file" if os.path.isabs(name) else f"is not on the host's PATH ({':'.join(folders)})"
    raise Failure("EXECUTABLE_NOT_FOUND", escape(f"{name} {where}"), errno.ENOENT)
