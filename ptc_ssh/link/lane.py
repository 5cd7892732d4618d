"""One channel of the link."""

import asyncio
from collections.abc import Callable, Sequence

from ptc_ssh.link.bootstrap import COMMAND
from ptc_ssh.transport.base import Channel, Transport
from remote_bootstrap.wire import frames

Frame = tuple[int, int, int, int, int, bytes]


class Lane:
    """Keeps the frames that arrive until `listen` says where they go."""

    def __init__(self, marker: bytes) -> None:
        self.exit_status: int | None = None
        self.fault: str | None = None
        self.closed = asyncio.Event()
        self.first: list[Frame] = []
        self.heard = False
        self._answered = asyncio.Event()
        self._decoder = frames.Decoder(marker)
        self._stderr = b""
        self._channel: Channel | None = None
        self._on_frames: Callable[[Sequence[Frame]], None] = self._keep
        self._on_close: Callable[[Lane], None] | None = None

    @property
    def said(self) -> bytes:
        """The last of what came that was not a frame."""
        return self._stderr or self._decoder.noise

    @property
    def was_cut(self) -> bool:
        """Whether the connection went from under it."""
        return self.closed.is_set() and self.exit_status is None and self.fault is None

    async def open(self, transport: Transport, stdin: bytes, patience: float) -> bool:
        """Whether a first frame came."""
        self._channel = await transport.open(COMMAND, stdin, self)
        try:
            async with asyncio.timeout(patience):
                await self._answered.wait()
        except TimeoutError:
            pass
        return bool(self.first)

    def listen(self, on_frames: Callable[[Sequence[Frame]], None], on_close: Callable[[Lane], None]) -> None:
        self._on_frames, self._on_close = on_frames, on_close
        first, self.first = self.first, []
        on_frames(first)
        if self.closed.is_set() and self._on_close is not None:
            self._on_close(self)

    def write(self, data: bytes) -> None:
        if self._channel is not None:
            self._channel.write(data)

    def mute(self) -> None:
        """Nothing that this channel does matters any more."""
        self._on_frames, self._on_close = lambda _: None, None

    def close(self) -> None:
        self.mute()
        channel, self._channel = self._channel, None
        if channel is not None:
            channel.close()

    def stdout_received(self, data: bytes) -> None:
        if self.fault is None:
            self.heard = True
            try:
                if arrived := self._decoder.feed(data):
                    self._on_frames(arrived)
            except frames.WireError as error:
                self.fault = str(error)
                self.channel_closed(None)

    def stderr_received(self, data: bytes) -> None:
        self._stderr = (self._stderr + data)[-frames.NOISE_KEPT :]

    def channel_closed(self, exit_status: int | None) -> None:
        if not self.closed.is_set():
            self.exit_status = exit_status
            self.closed.set()
            self._answered.set()
            if self._on_close is not None:
                self._on_close(self)

    def _keep(self, arrived: Sequence[Frame]) -> None:
        self.first += arrived
        self._answered.set()
