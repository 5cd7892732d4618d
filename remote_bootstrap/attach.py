"""What a later login runs: it hands its standard streams to the helper that is already there."""

from __future__ import annotations

import os
import socket
import sys

from remote_bootstrap.processes import messages

SOCKET_NAME = "link"
GONE = 71
OTHER_MACHINE = 72
LET_GO = 73
"""The helper has closed this channel, and lives on."""


def main(folder: str, hostname: str, pid: int, request: bytes) -> None:
    if os.uname().nodename != hostname:
        os._exit(OTHER_MACHINE)
    try:
        os.chdir(folder)
        helper = socket.socket(socket.AF_UNIX)
        helper.connect(SOCKET_NAME)
        os.chdir("/")
    except (FileNotFoundError, ConnectionRefusedError):
        os._exit(GONE)
    # Whoever gets these descriptors speaks for the host, so they go to the helper's own process or to none.
    if sys.platform == "linux":
        peer = helper.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        if int.from_bytes(peer[:4], sys.byteorder) != pid:
            os._exit(GONE)
    parting = b""
    try:
        messages.send_bytes(helper, request, (0, 1))
        parting = helper.recv(1)  # sshd keeps the channel open for as long as this process lives.
    finally:
        os._exit(LET_GO if parting else 0)
