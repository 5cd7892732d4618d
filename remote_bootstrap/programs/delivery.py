"""Handing the outcomes of built-in tools straight to a program, in the order in which it asked."""

from __future__ import annotations

import os
import threading

from remote_bootstrap import descriptors
from remote_bootstrap.helper.call import encode
from remote_bootstrap.wire.records import record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Delivery:
    def __init__(self, fd: int) -> None:
        self._fd: int | None = fd
        self._lock = threading.Lock()
        self._turn = 0
        self._early: dict[int, bytes] = {}

    def begin(self, cwd: str) -> None:
        with self._lock:
            self._write(encode({"cwd": cwd}))

    def hand_over(self, deliver: dict[str, int], value: bytes | None, error: dict[str, Any] | None) -> None:
        if error is None:
            reply = b'{"id":%d,"ok":true,"value":%s}' % (deliver["id"], value)
        else:
            reply = encode({"id": deliver["id"], "ok": False, "error": error})
        with self._lock:
            self._early[deliver["turn"]] = reply
            while self._turn in self._early:
                self._write(self._early.pop(self._turn))
                self._turn += 1

    def close(self) -> None:
        """Only once the program has gone, which frees a writer that it kept waiting."""
        with self._lock:
            if self._fd is not None:
                os.close(self._fd)
            self._fd = None

    def _write(self, body: bytes) -> None:
        try:
            if self._fd is not None:
                descriptors.write_all(self._fd, record(body))
        except BrokenPipeError:
            pass
