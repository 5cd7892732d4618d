"""The host's side of uploads and downloads. The stream of `parcels` runs on port 1."""

from __future__ import annotations

import stat
from contextlib import ExitStack
from functools import partial

from remote_bootstrap.files.fence import Fence
from remote_bootstrap.files.parcels import LINK, Channel, Tally
from remote_bootstrap.files.receiver import Receiver
from remote_bootstrap.files.sender import Sender

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from remote_bootstrap.files.nofollow import Tree
    from remote_bootstrap.helper.call import Call


def _channel(call: Call) -> Channel:
    return Channel(partial(call.read, 1), partial(call.write, 1), partial(call.can_read, 1))


def send(call: Call, *, source: str, exclude: list[str]) -> dict[str, Any]:
    tally = Tally()
    with Fence(call).place(source) as place, place.tree() as tree:
        Sender(_channel(call), tree, tally).run(place.in_sight(), exclude)
    return tally.summary()


def receive(call: Call, *, destination: str, name: str) -> dict[str, Any]:
    """A single file whose destination is a folder goes into it as `name`."""
    tally = Tally()
    with ExitStack() as stack:
        _FencedReceiver(call, tally, stack, destination, name).run()
    return tally.summary()


class _FencedReceiver(Receiver):
    def __init__(self, call: Call, tally: Tally, stack: ExitStack, destination: str, name: str) -> None:
        super().__init__(_channel(call), tally)
        self._fence = Fence(call)
        self._stack, self._name = stack, name
        self._place = stack.enter_context(self._fence.place(destination, write=True))

    def open_destination(self, is_folder: bool) -> Tree:
        status = self._place.find()
        if not is_folder and status and stat.S_ISDIR(status.st_mode):
            self._place = self._stack.enter_context(self._fence.place(f"{self._place.shown}/{self._name}", write=True))
        self._place.folder(make=True)
        self._in_sight = self._place.in_sight()
        return self._place.tree()

    def permit(self, path: str, kind: int | None) -> None:
        if kind == LINK:
            self._fence.check_replaceable(self._place.below(path))
        elif kind is not None:
            self._fence.check_writable(self._place.below(path))
        elif self._in_sight and not self._in_sight(path):
            self._fence.check(self._place.below(path))
