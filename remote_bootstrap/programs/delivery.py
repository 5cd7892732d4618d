"""Handing the outcomes of built-in tools straight to a program, in the order in which it asked."""

from __future__ import annotations

import os
from collections import deque

from remote_bootstrap import descriptors
from remote_bootstrap.helper.call import encode
from remote_bootstrap.wire.records import record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from remote_bootstrap.helper.loop import Loop


class Delivery:
    """It takes `fd` over. What the program has not read waits here, as much as it may have calls pending."""

    def __init__(self, loop: Loop, fd: int) -> None:
        self._loop = loop
        self._fd: int | None = fd
        self._turn = 0
        self._early: dict[int, bytes] = {}
        self._unsent: deque[Any] = deque()
        os.set_blocking(fd, False)

    def begin(self, cwd: str) -> None:
        with self._loop.lock:
            self._unsent.append(record(encode({"cwd": cwd})))
            self._write()

    def hand_over(self, op: str, deliver: dict[str, int], value: bytes | None, error: dict[str, Any] | None) -> None:
        """`value` comes from `encode_value`."""
        if error is None:
            reply = record(b'{"id":%d,"ok":true,"op":"%s",%s' % (deliver["id"], op.encode(), value))
        else:
            reply = record(encode({"id": deliver["id"], "ok": False, "error": error}))
        with self._loop.lock:
            self._early[deliver["turn"]] = reply
            while self._turn in self._early:
                self._unsent.append(self._early.pop(self._turn))
                self._turn += 1
            self._write()

    def close(self) -> None:
        with self._loop.lock:
            if self._fd is not None:
                self._loop.forget(self._fd)
                os.close(self._fd)
            self._fd = None

    def _write(self) -> None:
        if self._fd is not None:
            try:
                descriptors.write_ready(self._fd, self._unsent)
            except BrokenPipeError:
                self._unsent.clear()
            self._loop.when_writable(self._fd, self._write if self._unsent else None)
