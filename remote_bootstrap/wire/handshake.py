"""Joining a running link. Each side proves that it holds the link's secret, and neither sends it.

The client numbers its attempts and the helper takes each number once, and none from before the last
resume, so a proof that was overheard is worth nothing. The helper's proof covers the client's, so it answers that
attempt alone.
"""

from __future__ import annotations

import hmac
import struct

from remote_bootstrap.wire.frames import WireError

_CLAIM = struct.Struct("!QQ?")  # attempt, frames received, whether this is an extra lane
REQUEST_SIZE = _CLAIM.size + 32


def _prove(secret: bytes, message: bytes) -> bytes:
    return hmac.digest(secret, message, "sha256")


def make_request(secret: bytes, attempt: int, received: int, lane: bool) -> bytes:
    claim = _CLAIM.pack(attempt, received, lane)
    return claim + _prove(secret, b"client" + claim)


def check_request(secret: bytes, request: bytes, last_attempt: int) -> tuple[int, int, bool]:
    claim, proof = request[: _CLAIM.size], request[_CLAIM.size :]
    if not hmac.compare_digest(proof, _prove(secret, b"client" + claim)):
        raise WireError("the caller does not hold the link's secret")
    attempt, received, lane = _CLAIM.unpack(claim)
    if attempt <= last_attempt:
        raise WireError("the request was used before")
    return attempt, received, lane


def make_answer(secret: bytes, request: bytes, received: int) -> bytes:
    return _prove(secret, b"helper" + request + received.to_bytes(8, "big"))


def check_answer(secret: bytes, request: bytes, received: int, answer: bytes) -> None:
    if not hmac.compare_digest(answer, make_answer(secret, request, received)):
        raise WireError("what answered does not hold the link's secret")
