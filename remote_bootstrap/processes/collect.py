"""Keeping a stream of any length in bounded memory."""

from __future__ import annotations

import codecs
import os

from remote_bootstrap import descriptors
from remote_bootstrap.names import escape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from remote_bootstrap.helper.call import Call

HEAD_BYTES = 4096
DENIAL_BYTES = 16 * 1024
"""How much of the end of an error stream is searched for signs of a denial."""


def decode(data: bytes | bytearray, *, cut: bool, final: bool = True) -> tuple[str, int]:
    """Text, and how many bytes it used.

    `cut` drops the rest of a character that began before `data`. Unless `final`, one that ends after it is left.
    """
    start = 0
    while cut and start < min(3, len(data)) and data[start] & 0xC0 == 0x80:
        start += 1
    text, used = codecs.utf_8_decode(data[start:], "replace", final)
    return text, start + used


class Tail:
    """The last `limit` bytes of a stream of `total`."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.data = bytearray()
        self.total = 0

    @property
    def truncated(self) -> bool:
        return self.total > self.limit

    def write(self, data: bytes) -> None:
        self.total += len(data)
        self.data += memoryview(data)[-self.limit :]
        del self.data[: -self.limit]

    def since(self, offset: int) -> bytearray:
        return self.data[max(0, len(self.data) - (self.total - offset)) :]


class Collector(Tail):
    """A tail that, once it overflows, also keeps the head, and the stream from its start in a spill file."""

    def __init__(self, call: Call, limit: int, spill: bool = True) -> None:
        super().__init__(limit)
        self._owner = call.owner
        self._room: int = call.helper.settings["max_spill_bytes"] if spill else 0
        self._head = b""
        self._fd: int | None = None
        self._path: str | None = None
        self._spilled = 0

    def write(self, data: bytes) -> None:
        if self.truncated:
            self._spill(data)
        elif self.total + len(data) > self.limit:
            self._head = (bytes(self.data[:HEAD_BYTES]) + data[:HEAD_BYTES])[:HEAD_BYTES]
            self._spill(self.data)
            self._spill(data)
        super().write(data)

    def close(self) -> None:
        self._room = 0
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"truncated": self.truncated, "totalBytes": self.total}
        if self._path is not None and self._spilled:
            facts.update(spillPath=escape(self._path), spillBytes=self._spilled)
        return facts

    def as_text(self, *, final: bool = True) -> dict[str, Any]:
        value = {"text": decode(self.data, cut=self.truncated, final=final)[0], **self.facts()}
        if self.truncated:
            value["head"] = decode(self._head[: self.total - self.limit], cut=False, final=False)[0]
        return value

    def _spill(self, data: bytes | bytearray) -> None:
        if not self._room:
            return
        part = bytes(data[: self._room])
        try:
            if self._fd is None:
                self._fd, self._path = self._owner.new_spill()
            descriptors.write_all(self._fd, part)
        except OSError:  # A full disk must not fail the command. `spillBytes` says how much there is.
            return self.close()
        self._spilled += len(part)
        self._room -= len(part)
