"""Taking a new channel into the running link, from a caller that proves to be the client."""

from __future__ import annotations

import os

from remote_bootstrap import descriptors
from remote_bootstrap.processes import messages
from remote_bootstrap.wire import frames, handshake

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket

    from remote_bootstrap.helper.connection import Connection

_PATIENCE_S = 5


def admit(connection: Connection, secret: bytes, caller: socket.socket) -> None:
    """The caller sends its request with its channel's descriptors, then waits for this socket to close."""
    fds: list[int] = []
    with caller:
        try:
            caller.settimeout(_PATIENCE_S)
            request, fds = messages.receive_bytes(caller, handshake.REQUEST_SIZE)
            with connection.loop.lock:
                attempt, received, extra = handshake.check_request(secret, request, connection.last_resume)
                if len(fds) != 2 or attempt in connection.attempts_since:
                    raise frames.WireError("the request is incomplete, or was used before")
                if connection.dismissed or (extra and not connection.lanes):
                    raise frames.WireError("there is no link to join")
                endpoint = connection.endpoint
                if extra:
                    connection.attempts_since.add(attempt)
                else:
                    connection.last_resume = attempt
                    connection.attempts_since = {later for later in connection.attempts_since if later > attempt}
                    endpoint.resume(received)
                    connection.drop()
                answer = handshake.make_answer(secret, request, endpoint.received)
                os.write(fds[1], endpoint.signal(frames.HELLO, connection.lease, answer))
                lane, fds = [*fds, caller.detach()], []
                connection.add_lane(lane)
                connection.flush()
        except (OSError, frames.WireError):
            descriptors.close_all(fds)
