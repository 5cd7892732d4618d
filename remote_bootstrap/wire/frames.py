"""Frames: marker, header, payload, trailer.

The marker is random for each link, so whatever a login script prints between frames is skipped. Its second half is a
seal that ends the header and the frame. Noise inside a frame shifts a seal out of place, or leaves one among the
skipped bytes, which finds it without a checksum over the payload.
"""

from __future__ import annotations

import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Sequence, Tuple

    Frame = Tuple[int, int, int, int, int, bytes]  # kind, port, stream, ack, sequence, payload

# Kinds up to CLOSE are numbered, and kept until acknowledged.
OPEN, DATA, EOF, CREDIT, CANCEL, ASK, CLOSE, ACK, HELLO, BYE = range(10)

IDLE, BUSY = 1, 2
"""In the port field of the helper's heartbeat and hello: which lease applies."""

MARKER_SIZE = 8
MAX_PAYLOAD = 256 * 1024
MAX_NOISE = 16 * 1024 * 1024
NOISE_KEPT = 4096

_HEADER = struct.Struct("!8sIBBIQQ4s")
_SEAL_SIZE = 4
_DAMAGED = "something else wrote into the middle of a frame, such as a login script's job"


class WireError(Exception):
    """The peer, or something between the two ends, broke the protocol."""


def encode(marker: bytes, kind: int, port: int, stream: int, ack: int, sequence: int, *parts: bytes) -> bytes:
    seal = marker[_SEAL_SIZE:]
    header = _HEADER.pack(marker, sum(map(len, parts)), kind, port, stream, ack, sequence, seal)
    return b"".join((header, *parts, seal))


class Decoder:
    """Turns one channel's bytes into frames. `noise` keeps the last bytes skipped, to explain a failed start."""

    def __init__(self, marker: bytes) -> None:
        self.noise = b""
        self._marker = marker
        self._seal = marker[_SEAL_SIZE:]
        self._rest = b""
        self._skipped = 0
        # A frame whose payload is still coming: its header, the parts so far, and how many bytes it lacks.
        self._fields: tuple[int, int, int, int, int] | None = None
        self._parts: list[bytes] = []
        self._missing = 0

    def feed(self, data: bytes) -> Sequence[Frame]:
        if len(data) <= self._missing:
            self._parts.append(data)
            self._missing -= len(data)
            return ()
        if self._rest:
            data, self._rest = self._rest + data, b""
        frames: list[Frame] = []
        position, size = 0, len(data)
        while position < size:
            if self._fields is None:
                if not data.startswith(self._marker, position):
                    position = self._skip(data, position)
                if position + _HEADER.size > size:
                    break
                _, self._missing, kind, port, stream, ack, sequence, seal = _HEADER.unpack_from(data, position)
                if seal != self._seal:
                    raise WireError(_DAMAGED)
                if self._missing > MAX_PAYLOAD or kind > BYE:
                    raise WireError(f"a frame of kind {kind} and {self._missing} bytes is not allowed")
                self._fields = kind, port, stream, ack, sequence
                position += _HEADER.size
            part = data[position : position + self._missing]
            self._parts.append(part)
            self._missing -= len(part)
            position += len(part)
            if position + _SEAL_SIZE > size:
                break
            if not data.startswith(self._seal, position):
                raise WireError(_DAMAGED)
            frames.append((*self._fields, b"".join(self._parts)))
            position += _SEAL_SIZE
            self._fields, self._parts, self._skipped = None, [], 0
        self._rest = data[position:]
        return frames

    def _skip(self, data: bytes, start: int) -> int:
        found = data.find(self._marker, start)
        if found < 0:
            found = max(start, len(data) - MARKER_SIZE + 1)
            while not self._marker.startswith(data[found:]):
                found += 1
        noise = self.noise + data[start:found]
        if self._seal in noise:
            raise WireError(_DAMAGED)
        self.noise = noise[-NOISE_KEPT:]
        self._skipped += found - start
        if self._skipped > MAX_NOISE:
            raise WireError(f"the login printed more than {MAX_NOISE >> 20} MiB; quieten the shell's start-up files")
        return found
