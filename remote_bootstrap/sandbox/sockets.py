"""Finding the Unix sockets that are served from outside a sandbox. Whatever answers on one is not confined."""

from __future__ import annotations

import io
import os
import re
import stat

from remote_bootstrap import descriptors
from remote_bootstrap.paths import is_within
from remote_bootstrap.processes import tree

# Flags, type, state, inode and address: of a socket that listens, or one for datagrams. An abstract address has an @.
_LISTENING = re.compile(rb" 000(?:10000 000[15] 01|00000 0002 0[13]) +(\d+) ([^@\n].*)")


class OutsideSockets:
    def __init__(self, allowed: list[str]) -> None:
        self._allowed = allowed
        self._table = io.FileIO("/proc/net/unix")  # Opening it costs as much as reading it.
        self._known: dict[tuple[bytes, bytes], list[str]] = {}
        self._paths: frozenset[str] = frozenset()

    def current(self, residents: list[int]) -> frozenset[str]:
        """`residents` are the processes whose descendants count as inside."""
        listening = set(_LISTENING.findall(descriptors.read_again(self._table.fileno())))
        if listening != self._known.keys():
            new = listening - self._known.keys()
            # Every helper's socket has the same relative address, and each search for one visits every process.
            found = {address: self._files(os.fsdecode(address)) for address in {address for _, address in new}}
            fresh = {key: found[key[1]] for key in new}
            inside = set(tree.descendants(residents)) if residents and any(fresh.values()) else set()
            held = _held_by(inside)
            self._known = {key: paths for key, paths in self._known.items() if key in listening}
            for key, files in fresh.items():
                is_ours = f"socket:[{int(key[0])}]" in held
                # The folder of a process inside says nothing of where one outside has bound the same name.
                self._known[key] = [] if is_ours else [path for pid, path in files if pid not in inside]
            self._paths = frozenset(path for paths in self._known.values() for path in paths)
        return self._paths

    def _files(self, address: str) -> list[tuple[int, str]]:
        """The files that an address may mean, each with the process whose folder it is taken from, or 0."""
        if not address.startswith("/"):  # The table does not say from which folder.
            names = {pid: f"/proc/{pid}/cwd/{address}" for pid in tree.everyone()}
        else:  # ssh binds its control socket under a longer, temporary name and then links it into place.
            names = {0: address if os.path.lexists(address) else address.rpartition(".")[0]}
        files = [(pid, os.path.realpath(name)) for pid, name in names.items() if is_reachable(name)]
        return [(pid, path) for pid, path in files if not any(is_within(path, folder) for folder in self._allowed)]


def is_reachable(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode) and os.access(path, os.W_OK)
    except OSError:
        return False


def _held_by(pids: set[int]) -> set[str]:
    held = set()
    for pid in pids:
        try:
            descriptors = os.listdir(f"/proc/{pid}/fd")
        except OSError:
            continue
        for fd in descriptors:
            try:
                held.add(os.readlink(f"/proc/{pid}/fd/{fd}"))
            except OSError:  # A busy server closes some while we look.
                continue
    return held
