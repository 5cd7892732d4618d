"""A detached job's `status` file: one small record, which its supervisor rewrites in place."""

from __future__ import annotations

import os
import struct
import zlib

RUNNING, STOPPING, TIMED_OUT = range(3)

# Output bytes, lost bytes, finishing time in ms (0 until then), wait status, phase.
_RECORD = struct.Struct("!QQQiB")
_TRIES = 100


class Status:
    def __init__(self, total: int = 0, lost: int = 0, finished_at: int = 0, wait_status: int = 0, phase: int = RUNNING):
        self.total = total
        self.lost = lost
        self.finished_at = finished_at
        self.wait_status = wait_status
        self.phase = phase

    def save(self, fd: int) -> None:
        record = _RECORD.pack(self.total, self.lost, self.finished_at, self.wait_status, self.phase)
        os.pwrite(fd, record + _checksum(record), 0)

    @classmethod
    def load(cls, path: str) -> Status:
        """A read can catch a write half done, which the checksum shows."""
        for _ in range(_TRIES):
            with open(path, "rb") as file:
                record, checksum = file.read(_RECORD.size), file.read()
            if len(record) == _RECORD.size and checksum == _checksum(record):
                return cls(*_RECORD.unpack(record))
        raise ValueError("its status file is damaged")


def _checksum(record: bytes) -> bytes:
    return zlib.crc32(record).to_bytes(4, "big")
