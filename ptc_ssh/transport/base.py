"""What the link needs from a transport: run a command on the host and carry its standard streams."""

from typing import Protocol


class Receiver(Protocol):
    """Takes what a channel delivers. The methods run on the event loop and must not block."""

    def stdout_received(self, data: bytes) -> None: ...

    def stderr_received(self, data: bytes) -> None: ...

    def channel_closed(self, exit_status: int | None) -> None:
        """Called once, after the last data. `None` means that the connection went, not the command."""


class Channel(Protocol):
    def write(self, data: bytes) -> None:
        """Queue bytes for the command's stdin. Never blocks or raises: the link bounds what is in flight."""

    def close(self) -> None:
        """Send what is queued, then let go of the command. It sees end of input and is not signalled."""


class Transport(Protocol):
    name: str
    """The host as the user named it, for messages."""

    resumable: bool
    """Whether a later channel can reach a helper that an earlier one started."""

    async def open(self, command: str, stdin: bytes, receiver: Receiver) -> Channel:
        """Run `command` in the login shell and send it `stdin`, logging in first if there is no live connection.

        Raises `ConnectError`, of which only `UnreachableError` is worth another try.
        """

    def drop(self) -> None:
        """Abandon the current connection without waiting for the peer, so that the next `open` dials again."""

    async def aclose(self) -> None:
        """Release everything, in bounded time even when the peer is silent."""
