"""A run's logs, and the one budget that they share with its value or its error message.

The charge is the size of the logs as a compact JSON array, plus the JSON size of the value or the message.
"""

import bisect
import codecs
from collections.abc import Callable
from typing import Any

from ptc_ssh.link import codec
from ptc_ssh.runtime.types import RunError


class Output:
    def __init__(self, budget: int, on_log: Callable[[str], None] | None) -> None:
        self.logs: list[str] = []
        self.overflowed = False
        self._budget = budget
        self._on_log = on_log
        self._charged = 1  # the opening bracket; an entry pays for the comma or bracket that follows it
        self._streams: dict[int, _Lines] = {}

    def add(self, entries: list[str]) -> None:
        if self.overflowed or not entries:
            return
        self._charged += _size(entries) - 1
        self.overflowed = self._charged > self._budget
        self.logs += entries
        if self._on_log and not self.overflowed:
            for entry in entries:
                self._on_log(entry)

    def feed(self, fd: int, data: bytes) -> None:
        """Bytes that the program or its children wrote to a descriptor. Each line is an entry."""
        if self.overflowed:
            return
        stream = self._streams.get(fd) or self._streams.setdefault(fd, _Lines())
        self.add(stream.feed(data))
        if self._charged + stream.held > self._budget:
            self.flush()

    def flush(self) -> None:
        """Take in the lines that have no end."""
        for stream in self._streams.values():
            self.add(stream.finish())

    def fits(self, ending: Any) -> bool:
        """Whether there is room for this value or message."""
        return not self.overflowed and max(self._charged, 2) + _size(ending) <= self._budget

    def cut(self) -> RunError:
        """The error of a run that went over. The logs keep as much of their start as fits beside it."""
        message = (
            f"Logs and result together passed the limit of {self._budget} bytes (max_output_bytes). "
            "Print or return less, or write the bulk to a file."
        )
        if _size(message) * 2 > self._budget:
            message = _prefix(f"Output passed {self._budget} bytes.", self._budget - 2)
        room = self._budget - _size(message) - 1
        # The entries that go are at the end, and few beside those that stay.
        while self.logs and self._charged - 1 > room:
            entry = self.logs.pop()
            self._charged -= _size(entry) + 1
            if self._charged - 1 <= room and (start := _prefix(entry, room - self._charged)):
                self.logs.append(start)
                break
        return RunError("output-limit", message)


class _Lines:
    def __init__(self) -> None:
        self.held = 0
        self._decode = codecs.getincrementaldecoder("utf-8")("backslashreplace").decode
        self._unended: list[str] = []

    def feed(self, data: bytes) -> list[str]:
        *lines, rest = self._decode(data).split("\n")
        if lines and self._unended:
            lines[0] = self._take(lines[0])
        if rest:
            self._unended.append(rest)
            self.held += len(rest)
        return lines

    def finish(self) -> list[str]:
        line = self._take(self._decode(b"", final=True))
        return [line] if line else []

    def _take(self, end: str) -> str:
        line = "".join((*self._unended, end))
        self._unended, self.held = [], 0
        return line


def _size(value: Any) -> int:
    return len(codec.dumps(value))


def _prefix(text: str, room: int) -> str:
    """The longest start of `text` whose JSON form takes at most `room` bytes."""
    step = 1 << 16
    start = 0
    while start < len(text) and (size := _size(text[start : start + step]) - 2) <= room - 2:
        start += step
        room -= size
    last = text[start : start + step]
    fitting = bisect.bisect_right(range(len(last) + 1), room, key=lambda length: _size(last[:length]))
    return text[: start + max(fitting - 1, 0)]
