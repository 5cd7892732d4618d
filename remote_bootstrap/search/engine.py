"""Running one search in a confined process, within a time and a size."""

from __future__ import annotations

import os
import time

from remote_bootstrap import descriptors
from remote_bootstrap.failures import Failure
from remote_bootstrap.processes.child import spawn, spawn_function
from remote_bootstrap.sandbox.defaults import PROVISIONED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Generator, Iterator

    from remote_bootstrap.helper.call import Call
    from remote_bootstrap.processes.child import Child

_MAX_COMPLAINT = 4096
_NARROW = "narrow the pattern or the path"


def find_ripgrep(call: Call, env: dict[str, str]) -> str | None:
    for folder in (*env.get("PATH", "").split(":"), os.path.join(call.helper.home, PROVISIONED, "ripgrep/bin")):
        if folder.startswith("/") and os.access(folder + "/rg", os.X_OK):
            return folder + "/rg"
    return None


def output(call: Call, folder: str, options: list[str], function: str, arguments: dict[str, Any]) -> Generator[bytes]:
    """What ripgrep prints with `options`, or else our worker's `function`. Closing this ends the process."""
    env = call.sandbox.environment()
    ripgrep = find_ripgrep(call, env)
    (out, out_end), (err, err_end) = os.pipe(), os.pipe()
    try:
        try:
            descriptors.widen(out)
            fds = {1: out_end, 2: err_end}
            if ripgrep:
                argv = [ripgrep, "--no-config", "--no-messages", "--null", *options]
                child = spawn(call, argv, cwd=folder, env=env, fds=fds)
            else:
                child = spawn_function(call, "search.worker." + function, arguments, cwd=folder, fds=fds)
        finally:
            descriptors.close_all((out_end, err_end))
        with child:
            yield from _collect(call, child, out, err)
    finally:
        descriptors.close_all((out, err))


def _collect(call: Call, child: Child, out: int, err: int) -> Iterator[bytes]:
    settings = call.helper.settings
    deadline = time.monotonic() + settings["search_timeout_ms"] / 1000
    room, complaint = settings["max_search_bytes"], b""
    waiting = [out, err, child.fileno()]
    while waiting:
        ready = call.wait_readable(waiting, deadline - time.monotonic())
        if time.monotonic() >= deadline:
            raise Failure("SEARCH_ABORTED", f"the search took over {settings['search_timeout_ms']:g} ms; {_NARROW}")
        for fd in ready:
            data = os.read(fd, descriptors.CHUNK) if fd in (out, err) else b""
            if not data:
                waiting.remove(fd)
            elif fd == err:
                complaint = (complaint + data)[:_MAX_COMPLAINT]
            else:
                room -= len(data)
                if room < 0:
                    message = f"the search found over {settings['max_search_bytes']} bytes; {_NARROW}"
                    raise Failure("SEARCH_RAW_OUTPUT_OVERFLOW", message)
                yield data
    child.wait()
    _check_ending(child, complaint.decode("utf-8", "replace").strip())


def _check_ending(child: Child, complaint: str) -> None:
    """ripgrep gives 1 for no match, and 2 without a word if it only met files that it may not read."""
    if child.exit_code == 0 or (child.exit_code in (1, 2) and not complaint):
        return
    if child.exit_code == 2 and any(word in complaint for word in ("regex", "glob", "not allowed")):
        raise Failure("SEARCH_INVALID_PATTERN", complaint.partition("\n\n")[0])  # The rest advises flags of its own.
    raise Failure("SEARCH_FAILED", f"the search ended with {child.signal or child.exit_code}: {complaint}")
