"""Talk between the helper and its resident processes, over Unix sockets that can carry descriptors.

Orders come from the helper and are marshalled. Reports come from inside a sandbox, so they are only a word and a
number, which nothing can go wrong in reading.
"""

from __future__ import annotations

import _socket as socket  # `socket` takes 10 ms to import, which `confine` would spend for nothing
import marshal
import struct

from remote_bootstrap import descriptors

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Sequence

_REPORT = struct.Struct("!8sq")
_ROOM_FOR_FDS = socket.CMSG_SPACE(16 * 4)
# Another thread may start a process before `lift` has made the descriptors private.
_PRIVATE = getattr(socket, "MSG_CMSG_CLOEXEC", 0)
_RECEIVING = socket.MSG_WAITALL | _PRIVATE


def send_bytes(connection: socket.socket, data: bytes, fds: Sequence[int] = ()) -> None:
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack(f"{len(fds)}i", *fds))] if fds else []
    sent = connection.sendmsg([data], rights)
    if sent < len(data):
        connection.sendall(data[sent:])


def receive_bytes(connection: socket.socket, size: int) -> tuple[bytes, list[int]]:
    """Fewer than `size` bytes mean that the other side has gone. At the limit on descriptors, none are given."""
    try:
        data, rights, flags, _ = connection.recvmsg(size, _ROOM_FOR_FDS, _RECEIVING)
    except ConnectionError:
        return b"", []
    fds = memoryview(rights[0][2]).cast("i").tolist() if rights else []
    if flags & socket.MSG_CTRUNC:
        descriptors.close_all(fds)
        return data, []
    if fds and not (_PRIVATE and min(fds) >= descriptors.LIFTED):
        fds = list(map(descriptors.lift, fds))
    return data, fds


def order(connection: socket.socket, message: Any, fds: Sequence[int] = ()) -> None:
    body = marshal.dumps(message, 4)
    send_bytes(connection, len(body).to_bytes(4, "big") + body, fds)


def next_order(connection: socket.socket) -> tuple[Any, list[int]]:
    """The message is `None` once the helper has gone."""
    header, fds = receive_bytes(connection, 4)
    size = int.from_bytes(header, "big")
    body = bytearray()
    while len(body) < size:
        part, _ = receive_bytes(connection, size - len(body))
        if not part:
            return None, fds
        body += part
    return marshal.loads(body) if body else None, fds


def permit(connection: socket.socket, rulesets: list[int]) -> None:
    """Let the spawner act on an order. Closing the connection instead takes the order back."""
    try:
        send_bytes(connection, bytes([len(rulesets)]), rulesets)
    except ConnectionError:  # `next_report` says so.
        pass


def next_permit(connection: socket.socket) -> list[int] | None:
    """The ruleset to enter, if there is one. `None` unless the whole permit came."""
    data, fds = receive_bytes(connection, 1)
    return fds if data == bytes([len(fds)]) else None


def report(connection: socket.socket, word: str, number: int = 0, fds: Sequence[int] = ()) -> None:
    try:
        send_bytes(connection, _REPORT.pack(word.encode(), number), fds)
    except OSError:  # The helper has lost interest.
        pass


def next_report(connection: socket.socket) -> tuple[str, int, list[int]]:
    """The word is empty once the resident has gone."""
    data, fds = receive_bytes(connection, _REPORT.size)
    if len(data) < _REPORT.size:
        descriptors.close_all(fds)
        return "", 0, []
    word, number = _REPORT.unpack(data)
    return word.rstrip(b"\0").decode("latin-1"), number, fds
