"""What a test must not leave behind."""

import os
import time
from contextlib import suppress

import psutil


def processes_of(uid):
    """The account's live processes. For the account that runs the tests, only what our sshd or we started."""
    found = []
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            with open(f"/proc/{pid}/status") as file:
                status = file.read()
            if f"\nUid:\t{uid}\t" in status and "\nState:\tZ" not in status:
                found.append(psutil.Process(pid))
    if uid == os.getuid():
        ours = set(psutil.Process().children(recursive=True))
        return [process for process in found if process in ours]
    return found


def descriptors():
    found = set()
    for name in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            found.add(os.readlink(f"/proc/self/fd/{name}"))
    return found


def settle(leftovers, seconds=10):
    """What `leftovers` still gives after a while."""
    deadline = time.monotonic() + seconds
    while (left := leftovers()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return left


def end(processes):
    """Kill them, and return their command lines."""
    described = []
    for process in processes:
        with suppress(psutil.Error):
            described.append(" ".join(process.cmdline())[:120])
            process.kill()
    return described
