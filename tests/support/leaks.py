"""What a test must not leave behind."""

import os
import time
from contextlib import suppress

import psutil


def processes_of(host):
    """The live processes of its account. If that account also runs the tests, only those with its tag."""
    found = []
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            with open(f"/proc/{pid}/status") as file:
                status = file.read()
            if f"\nUid:\t{host.uid}\t" in status and "\nState:\tZ" not in status:
                process = psutil.Process(pid)
                if host.uid != os.getuid() or _has_tag(process, host.tag):
                    found.append(process)
    return found


def tagging(tag):
    """A prefix for a command. The limit binds real-time processes alone, and passes to all that the command starts."""
    return ["prlimit", f"--rttime={tag}:", "--"]


def _has_tag(process, tag):
    with open(f"/proc/{process.pid}/limits") as file:
        return f" {tag} " in file.read() and "[listener]" not in " ".join(process.cmdline())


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
