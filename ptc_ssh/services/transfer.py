"""The client's side of uploads and downloads. It runs the host's own sender and receiver, in a thread."""

import asyncio
import os
import posixpath
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from ptc_ssh.config.models import SandboxPolicy
from ptc_ssh.link.link import Link
from ptc_ssh.services.blocking_port import run_on_port
from ptc_ssh.services.file_types import (
    InvalidArgumentError,
    Path,
    Progress,
    TransferResult,
    host_path,
    raising_value_errors,
)
from ptc_ssh.services.replies import checked
from remote_bootstrap.files.nofollow import Tree, name_culprit, open_folder
from remote_bootstrap.files.parcels import MAX_SKIPPED, Channel, Tally
from remote_bootstrap.files.receiver import Receiver
from remote_bootstrap.files.sender import Sender
from remote_bootstrap.names import unescape

OnProgress = Callable[[Progress], object] | None

_PROGRESS_INTERVAL_S = 0.05
_CONTENTS = ("", ".", "..", "~")


async def upload(
    link: Link, source: Path, destination: Path, exclude: Sequence[str], progress: OnProgress, policy: SandboxPolicy
) -> TransferResult:
    local = _local(source)
    os.stat(local)
    name = host_path(os.fsencode(os.path.basename(local)))
    params = {"destination": _aim(host_path(destination), name), "name": name}
    tally, patterns = _tally(progress), _patterns(exclude)

    def send(channel: Channel) -> None:
        with ExitStack() as stack, _open_tree(local, stack) as tree:
            Sender(channel, tree, tally).run(None, patterns)

    with raising_value_errors():
        async with link.open("files.transfer.receive", params, policy=policy) as call:
            result = checked(TransferResult, await run_on_port(call, send))
    return _finish(replace(result, skipped=tuple(tally.skipped)), progress)


async def download(
    link: Link, source: Path, destination: Path, exclude: Sequence[str], progress: OnProgress, policy: SandboxPolicy
) -> TransferResult:
    params = {"source": host_path(source), "exclude": _patterns(exclude)}
    name = unescape(posixpath.basename(host_path(source)))
    local = _aim(_local(destination), name)
    tally = _tally(progress)

    def receive(channel: Channel) -> None:
        with ExitStack() as stack:
            _LocalReceiver(channel, tally, stack, local, name).run()

    with raising_value_errors():
        async with link.open("files.transfer.send", params, policy=policy) as call:
            theirs = checked(TransferResult, await run_on_port(call, receive))
    skipped = (*tally.skipped, *theirs.skipped[:MAX_SKIPPED])
    return _finish(TransferResult(tally.files, tally.unchanged, tally.bytes, skipped), progress)


class _LocalReceiver(Receiver):
    def __init__(self, channel: Channel, tally: Tally, stack: ExitStack, destination: str, name: str) -> None:
        super().__init__(channel, tally)
        self._stack, self._destination, self._name = stack, destination, name

    def open_destination(self, is_folder: bool) -> Tree:
        inside = not is_folder and os.path.isdir(self._destination) and self._name not in _CONTENTS
        path = os.path.join(self._destination, self._name) if inside else self._destination
        return _open_tree(path, self._stack, make=True)

    def accepts_link(self, path: str, target: str) -> bool:
        """Only one that stays in the tree, or a later download could be written through it.

        A `..` after a name is refused too, since that name may itself be a link.
        """
        names = [name for name in target.split("/") if name not in ("", ".")]
        climbs = names.count("..")
        return not target.startswith("/") and climbs < path.count("/") and ".." not in names[climbs:]


def _local(path: Path) -> str:
    if not os.fspath(path):
        raise InvalidArgumentError("FS_INVALID_ARGUMENT", "the local path is empty; write . for the current folder")
    return os.path.expanduser(os.fsdecode(path))


def _patterns(exclude: Sequence[str]) -> list[str]:
    return [exclude] if isinstance(exclude, str) else list(exclude)


def _aim(destination: str, name: str) -> str:
    """A destination that is written as a folder takes the source under its own name."""
    if destination and posixpath.basename(destination) in _CONTENTS and name not in _CONTENTS:
        return posixpath.join(destination, name)
    return destination


def _open_tree(path: str, stack: ExitStack, *, make: bool = False) -> Tree:
    parent, name = os.path.split(os.path.realpath(path))
    try:
        folder = open_folder(parent, None, (lambda _: None) if make else None)
    except OSError as error:
        name_culprit(error, parent)
        raise
    stack.callback(os.close, folder)
    return Tree(folder, name or ".", os.path.abspath(path))


def _tally(progress: OnProgress) -> Tally:
    """One that reports to `progress` on the event loop, a few times a second."""
    loop = asyncio.get_running_loop()
    due = 0.0

    def report(tally: Tally) -> None:
        nonlocal due
        if progress and time.monotonic() >= due:
            due = time.monotonic() + _PROGRESS_INTERVAL_S
            loop.call_soon_threadsafe(progress, Progress(tally.bytes, max(tally.bytes, tally.total_bytes)))

    return Tally(report if progress else None)


def _finish(result: TransferResult, progress: OnProgress) -> TransferResult:
    if progress:
        progress(Progress(result.bytes, result.bytes))
    return result
