"""Descriptors for the next command, made while the one before it runs and the helper has nothing else to do."""

from __future__ import annotations

import os
import socket

_pipes: list[tuple[int, int]] = []
_socket_pairs: list[tuple[socket.socket, socket.socket]] = []


def pipe() -> tuple[int, int]:
    """Its reading end does not block."""
    try:
        return _pipes.pop()
    except IndexError:
        return _new_pipe()


def socket_pair() -> tuple[socket.socket, socket.socket]:
    try:
        return _socket_pairs.pop()
    except IndexError:
        return socket.socketpair()


def restock() -> None:
    try:
        while len(_pipes) < 2:
            _pipes.append(_new_pipe())
        if not _socket_pairs:
            _socket_pairs.append(socket.socketpair())
    except OSError:  # At the limit on descriptors, whoever needs one is told so.
        pass


def _new_pipe() -> tuple[int, int]:
    ends = os.pipe()
    os.set_blocking(ends[0], False)
    return ends
