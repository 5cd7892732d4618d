"""Records on a byte stream: a 4-byte big-endian length, then that many bytes."""

from __future__ import annotations

from remote_bootstrap.wire.frames import WireError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

MAX_RECORD = 256 * 1024 * 1024
TEXT_FOLLOWS = b"\0"
"""After a reply's JSON: the rest is its value's `text`. Escaping a file takes longer than reading it."""


def record(body: bytes) -> bytes:
    return len(body).to_bytes(4, "big") + body


def parse(body: bytearray, loads: Callable[[bytearray], Any]) -> Any:
    """The message in a record."""
    end = body.find(TEXT_FOLLOWS)
    if end < 0:
        return loads(body)
    message = loads(body[:end])
    message["value"]["text"] = str(memoryview(body)[end + 1 :], "utf-8")
    return message


class RecordReader:
    def __init__(self, limit: int = MAX_RECORD) -> None:
        self._limit = limit
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def next(self) -> bytearray | None:
        """The next whole record, if one has arrived."""
        buffer = self._buffer
        if len(buffer) < 4:
            return None
        size = int.from_bytes(buffer[:4], "big")
        if size > self._limit:
            raise WireError(f"a message of {size} bytes is over the limit of {self._limit}")
        if len(buffer) < 4 + size:
            return None
        body = buffer[4 : 4 + size]
        del buffer[: 4 + size]
        return body
