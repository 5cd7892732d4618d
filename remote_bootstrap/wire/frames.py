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
OPEN, DATA, EOF, CREDIT, CANCEL, CLOSE, ACK, HELLO, BYE = range(9)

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
        self._held: list[bytes] = []
        self._missing = 0
        self._skipped = 0

    def feed(self, data: bytes) -> Sequence[Frame]:
        if self._held:
            self._held.append(data)
            self._missing -= len(data)
            if self._missing > 0:
                return ()
            data = b"".join(self._held)
            self._held = []
        frames = []
        position, size = 0, len(data)
        self._missing = 0
        while position < size:
            if not data.startswith(self._marker, position):
                position = self._skip(data, position)
            body = position + _HEADER.size
            if body > size:
                break
            _, length, kind, port, stream, ack, sequence, seal = _HEADER.unpack_from(data, position)
            if seal != self._seal:
                raise WireError(_DAMAGED)
            if length > MAX_PAYLOAD or kind > BYE:
                raise WireError(f"a frame of kind {kind} and {length} bytes is not allowed")
            end = body + length + _SEAL_SIZE
            if end > size:
                self._missing = end - size
                break
            if not data.startswith(self._seal, body + length):
                raise WireError(_DAMAGED)
            frames.append((kind, port, stream, ack, sequence, data[body : body + length]))
            position, self._skipped = end, 0
        if position < size:
            self._held.append(data[position:])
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
