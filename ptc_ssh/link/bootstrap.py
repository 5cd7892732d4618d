"""Starting our code on a host that has only a shell and a Python, and explaining why it did not start."""

import functools
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

import remote_bootstrap
from ptc_ssh.config.file import config_path
from ptc_ssh.config.models import BackendConfig
from ptc_ssh.errors import BootstrapError, ConfigError, PythonNotFoundError
from remote_bootstrap import boot

_NO_PYTHON = 96
_SHELL_REPLACED = 95
_NO_INPUT = 94
_HELPER_FAILED = 70

# One single-quoted word with no backslash, newline or exclamation mark means the same in every login shell.
COMMAND = (
    "exec sh -c '"
    f'l=; while [ -z "$l" ]; do read -r l || exit {_NO_INPUT}; done; IFS=:; set -f; '
    'for p in ${l#*#}; do case $p in "~/"*) p=$HOME${p#?};; esac; '
    'command -v "$p" >/dev/null 2>&1 || continue; '
    f'"$p" -IS -X utf8 -c "{boot.FIRST_STAGE}"; s=$?; '
    f"case $s in 1|2|{boot.TOO_OLD}|126|127) ;; *) exit $s;; esac; done; exit {_NO_PYTHON}'"
)

_INTERPRETERS = (
    "python3",
    *(f"python3.{minor}" for minor in range(15, 7, -1)),
    "python",
    "/usr/libexec/platform-python",
    "~/.local/share/ptc-ssh/python/bin/python3",
)
_FOR_ATTACH = ("__init__", "loader", "boot", "attach", "descriptors", "processes/__init__", "processes/messages")
_PACKAGE = os.path.dirname(remote_bootstrap.__file__)
_CLIENT_ONLY = {"host", "user", "port", "ssh_config", "options", "via", "pass_env", "provision_channel", "event_log"}


def interpreters(config: BackendConfig) -> Sequence[str]:
    if config.python is None:
        return (sys.executable,) if _is_this_machine(config) else _INTERPRETERS
    if re.search("[:\n\0]", config.python):
        raise ConfigError(f"`python` is {config.python!r}, but it cannot hold a colon or a line break.")
    return (config.python,)


def start_input(config: BackendConfig, **arguments: Any) -> bytes:
    """What `COMMAND` reads to start a helper."""
    arguments["settings"] = _settings(config)
    return _input(interpreters(config), boot.payload(_bundle(), "helper.main.main", arguments))


def attach_input(pythons: Sequence[str], **arguments: Any) -> bytes:
    """What `COMMAND` reads to join a helper that is running."""
    return _input(pythons, boot.payload(_bundle(_FOR_ATTACH), "attach.main", arguments))


def start_failure(name: str, config: BackendConfig, status: int | None, said: bytes) -> BootstrapError:
    lines = printable(said).strip().splitlines()
    if status == _NO_PYTHON:
        old = dict.fromkeys(re.findall(r"(?m)(/\S+) (3\.[0-7]\.\S+)$", "\n".join(lines)))
        found = ", ".join(f"Python {version} at {path}" for path, version in old)
        detail = f"found {found}" if found else f"tried {', '.join(interpreters(config))}"
        if lines and not found:
            detail += f"; the last one said: {lines[-1][-200:]}"
        remedy = "Set `python` to an interpreter there, or run `ptc-ssh provision python`."
        if config.python is not None:
            remedy = "Correct `python`, or leave it out to have the usual names tried."
        return PythonNotFoundError(f"{name} needs CPython 3.8 or later ({detail}). {remedy}")
    if status == _SHELL_REPLACED:
        return BootstrapError(
            f"Another shell on {name} ran in place of the command. Check that `ssh HOST echo hi` prints hi: "
            "a start-up file may replace the shell only when the shell is interactive."
        )
    if status == _HELPER_FAILED and lines:
        return BootstrapError(f"On {name}, {lines[-1]}")
    what = "did not answer" if status is None else f"ended with status {status}"
    if status == _NO_INPUT:
        what = "got no input"
    tail = f" It said: {' / '.join(lines[-4:])[-600:]}" if lines else ""
    remedy = (
        "Check that the `via` command works by hand, asks nothing and passes on standard input (as with `exec -i`). "
        "If it waits in a queue, raise `connect_timeout_s`."
        if config.via
        else "Check that `ssh HOST true` works, and that no start-up file there reads input or replaces the shell."
    )
    return BootstrapError(f"The command that starts the helper on {name} {what}.{tail} {remedy}")


def printable(said: bytes) -> str:
    """The host's words, without anything that a terminal would obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "", said.decode(errors="replace"))


def _input(pythons: Sequence[str], payload: bytes) -> bytes:
    # The blank lines are for a start-up file that asks a question. The `exit` is for one that starts another shell,
    # which would take the payload for commands.
    return b"\n" * 8 + os.fsencode(f"exit {_SHELL_REPLACED} #{':'.join(pythons)}\n") + payload


def _is_this_machine(config: BackendConfig) -> bool:
    return config.kind == "local" and not config.via


def _settings(config: BackendConfig) -> dict[str, Any]:
    settings = config.model_dump(mode="json", exclude=_CLIENT_ONLY)
    passed = {name: os.environ[name] for name in config.pass_env if name in os.environ}
    settings.update(env=passed | config.env, own_files=[])
    if _is_this_machine(config):
        ours = _PACKAGE, os.path.dirname(os.path.dirname(__file__)), config_path(None)[0], config.event_log
        settings["own_files"] = [os.path.abspath(os.path.expanduser(p)) for p in ours if p and os.path.exists(p)]
        settings["workspace"] = config.workspace or os.getcwd()
    return settings


@functools.cache
def _bundle(modules: tuple[str, ...] | None = None) -> bytes:
    if modules is None:
        walk = os.walk(_PACKAGE)
        paths = [f"{folder}/{name}" for folder, _, names in walk for name in names if name.endswith((".py", ".js"))]
    else:
        paths = [f"{_PACKAGE}/{module}.py" for module in modules]
    files = {}
    for path in paths:
        with open(path, "rb") as file:
            files["remote_bootstrap" + path[len(_PACKAGE) :]] = file.read()
    return boot.pack(files)
