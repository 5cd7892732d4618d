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
_RECEIVING = int(socket.MSG_WAITALL | getattr(socket, "MSG_CMSG_CLOEXEC", 0))


def send_bytes(connection: socket.socket, data: bytes, fds: Sequence[int] = ()) -> None:
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack(f"{len(fds)}i", *fds))] if fds else []
    sent = connection.sendmsg([data], rights)
    if sent < len(data):
        connection.sendall(data[sent:])


def receive_bytes(connection: socket.socket, size: int) -> tuple[bytes, list[int]]:
    """Fewer than `size` bytes mean that the other side has gone."""
    try:
        data, rights, _, _ = connection.recvmsg(size, _ROOM_FOR_FDS, _RECEIVING)
    except ConnectionError:
        return b"", []
    return data, [descriptors.lift(fd) for _, _, packed in rights for (fd,) in struct.iter_unpack("i", packed)]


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
