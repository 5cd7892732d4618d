"""One forwarded TCP connection, on port 1 of the call."""

from __future__ import annotations

import os
import socket

from remote_bootstrap.failures import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from remote_bootstrap.helper.call import Call

_CONNECT_TIMEOUT_S = 10
# A server that listens on "localhost" may have taken either.
_LOOPBACKS = (socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")


def connect(call: Call, *, port: int) -> None:
    fd = _dial(call, port)
    call.pump_in(1, os.dup(fd))
    call.pump_out(1, fd)
    call.wait_for_pumps(inbound=True)


def _dial(call: Call, port: int) -> int:
    errors = []
    for family, address in _LOOPBACKS:
        try:
            with call.sandbox.socket(family) as connection:
                connection.settimeout(_CONNECT_TIMEOUT_S)
                connection.connect((address, port))
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return connection.detach()
        except OSError as error:
            errors.append(error)
    message = f"nothing answers on port {port} of the host's loopback ({errors[0].strerror or errors[0]})"
    raise Failure("NO_LISTENER", message, errors[0].errno)
