"""The link to one helper, for as long as that helper lives, over however many SSH connections that takes."""

import asyncio
import math
import os
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

import anyio.lowlevel

from ptc_ssh.config.models import BackendConfig
from ptc_ssh.errors import BootstrapError, ClosedError, LinkLostError, PtcError, UnreachableError
from ptc_ssh.link import bootstrap
from ptc_ssh.link.call import Call, encode
from ptc_ssh.link.host import ConnectionEvent, HostInfo
from ptc_ssh.link.lane import Frame, Lane
from ptc_ssh.link.rejoin import HelperGone, Rejoiner
from ptc_ssh.transport.base import Transport
from remote_bootstrap import attach
from remote_bootstrap.wire import frames
from remote_bootstrap.wire.endpoint import Endpoint

_MISSED_BEATS = 3
_BEATS_PER_LEASE = 4
_MAX_FAULTS = 5
_LAST_LOGIN_S = 3
_CLOSINGS = {None: "the connection closed", attach.LET_GO: "the helper closed a channel"}

# sshd lets 2 MiB into a channel each round trip, so a long upload on a long path is spread over more of them.
_EXTRA_LANES = 5
_LANES_FROM_S = 0.004
_LANES_FROM_BYTES = 3 * 1024 * 1024
_BULK_FRAME = 32 * 1024


class Connection:
    """Stream ids go on from `last_stream`, so that one from an earlier helper names nothing in this one."""

    host: HostInfo

    def __init__(
        self, config: BackendConfig, transport: Transport, tell: Callable[[ConnectionEvent], None], last_stream: int
    ) -> None:
        self.endpoint = Endpoint(os.urandom(frames.MARKER_SIZE), time.monotonic, None, last_stream)
        self.rejoiner = Rejoiner(config, transport, self.endpoint)
        self.calls: set[Call] = set()
        self.up = self.ended = False
        heartbeat_s = min(config.heartbeat_s, config.lease_s / _BEATS_PER_LEASE)
        self._config = config.model_copy(update={"heartbeat_s": heartbeat_s})
        self._transport = transport
        self._tell = tell
        self._loop = asyncio.get_running_loop()
        self._leased = transport.resumable or bool(config.via)
        self._lanes: list[Lane] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._joining: list[asyncio.Task[None]] = []
        self._heard_at = time.monotonic()
        self._renewed_at = math.inf  # by the wall clock, which runs on while this machine sleeps
        self._started = self._flushing = self._busy = False
        self._turn = self._bulk_sent = self._faults = 0

    @property
    def in_doubt(self) -> bool:
        """Whether this process stood still for so long that the helper may have gone, or be about to, unnoticed."""
        return time.time() - self._renewed_at > self._config.lease_s / 2

    async def start(self, requests: Sequence[bytes]) -> None:
        """Nobody waits for the outcomes of `requests`."""
        config, name, lane = self._config, self._transport.name, Lane(self.endpoint.marker)
        describe = Call(self, encode({"op": "helper.host.describe", "params": {}}))
        for request in requests:
            Call(self, request)
        stdin = bootstrap.start_input(
            config,
            marker=self.endpoint.marker,
            secret=self.rejoiner.secret,
            resumable=self._transport.resumable,
            leased=self._leased,
        )
        self._lanes = [lane]
        cut_off = UnreachableError(f"The connection to {name} was lost while the helper started, so nothing ran.")
        if not await lane.open(self._transport, b"".join([stdin, *self.endpoint.output()]), config.connect_timeout_s):
            self._lanes = []
            lane.close()
            said = (lane.fault or "").encode() or lane.said
            raise cut_off if lane.was_cut else bootstrap.start_failure(name, config, lane.exit_status, said)
        self.up = True
        self._spawn(self._beat())
        lane.listen(self._received, self._lane_closed)
        try:
            await anyio.lowlevel.checkpoint()  # anyio's first use takes 20 ms, which is free while the host works.
            self.host = self.rejoiner.host = HostInfo.model_validate(await describe.result())
        except (PtcError, OSError, ValueError) as error:
            why = self.rejoiner.trouble or error
            raise cut_off if lane.was_cut else BootstrapError(f"The helper on {name} did not start: {why}") from None
        self._started = True
        self._renew()

    async def confirm(self) -> None:
        """Settle a doubt: returns once the helper has answered, or the link is known to be down."""
        ping = Call(self, encode({"op": "helper.host.ping", "params": {}}))
        await ping.until_done_or_down()
        if ping.done:
            self._renew()

    def pause(self, paused: bool) -> None:
        """For a channel that waits out a drop by itself, as the one behind `via` does."""
        self.up = bool(self._lanes) and not paused
        for call in list(self.calls):
            call.wake()

    def flush(self) -> None:
        self._flushing = False
        outgoing, lanes = self.endpoint.output(), self._lanes
        if not (lanes and outgoing):
            return
        if len(lanes) == 1:
            data = b"".join(outgoing)
            lanes[0].write(data)
            if len(data) >= _BULK_FRAME:
                self._sent_bulk(len(data))
            return
        for frame in outgoing:
            if len(frame) >= _BULK_FRAME:
                self._turn += 1
                self._bulk_sent += len(frame)
            lanes[self._turn % len(lanes)].write(frame)

    def flush_soon(self) -> None:
        if not self._flushing:
            self._flushing = True
            self._loop.call_soon(self.flush)

    async def aclose(self) -> None:
        """Dismiss the helper, and wait until it has cleaned up if it can be reached."""
        lanes, self._lanes = self._lanes, []
        was_up, can_rejoin = self.up, self._transport.resumable and self._started and not self.ended
        for lane in lanes:
            lane.mute()
        self._end(ClosedError(f"The backend {self._transport.name} was closed while the operation was under way."))
        try:
            dismissed = bool(lanes) and await self._dismiss(lanes[0], was_up)
        finally:
            for lane in lanes:
                lane.close()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if can_rejoin and not dismissed:
            self._transport.drop()
            with suppress(Exception):  # Whatever stops this one attempt, the lease does the cleaning.
                lane = await asyncio.wait_for(self.rejoiner.attach(extra=False), _LAST_LOGIN_S)
                lane.mute()
                await self._dismiss(lane, True)

    def lose(self, why: str) -> None:
        if self.ended:
            return
        self.rejoiner.trouble = why
        if self._lanes:
            self._lanes[0].write(self.endpoint.signal(frames.BYE))
        self._end(
            LinkLostError(
                f"The link to {self._transport.name} was lost ({why}), so the operation's outcome is unknown. "
                "Check its effects before you repeat it; the next operation connects afresh."
            )
        )
        if self._started:
            self._tell(ConnectionEvent("lost", why))

    async def _dismiss(self, lane: Lane, wait: bool) -> bool:
        """Whether the helper is known to have gone."""
        try:
            lane.write(self.endpoint.signal(frames.BYE))
            if wait:
                async with asyncio.timeout(self._config.grace_ms / 1000 + 3):
                    await lane.closed.wait()
        except TimeoutError:
            self._transport.drop()
        finally:
            lane.close()
        return lane.exit_status == 0

    def _end(self, error: PtcError) -> None:
        self.ended = True
        self._go_down()
        for task in self._tasks - {asyncio.current_task()}:
            task.cancel()
        for call in list(self.calls):
            call.fail(type(error)(*error.args))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _sent_bulk(self, size: int) -> None:
        self._bulk_sent += size
        far = _LANES_FROM_S < self.endpoint.pacer.round_trip < math.inf and self._transport.resumable
        if far and self._bulk_sent > _LANES_FROM_BYTES and self.endpoint.backlogged and not self._joining:
            self._joining = [self._spawn(self._add_lane()) for _ in range(_EXTRA_LANES)]

    async def _add_lane(self) -> None:
        with suppress(Exception):  # The server allows no more channels, or the first lane will report the trouble.
            lane = await self.rejoiner.attach(extra=True)
            self._lanes.append(lane)
            lane.listen(self._received, self._lane_closed)

    def _release_idle_lanes(self) -> None:
        if not self._bulk_sent and len(self._lanes) > 1 and all(task.done() for task in self._joining):
            for lane in self._lanes[1:]:
                lane.write(self.endpoint.signal(frames.BYE))
                lane.close()
            del self._lanes[1:]
            self._joining = []
        self._bulk_sent = 0

    def _received(self, arrived: Sequence[Frame]) -> None:
        self._heard_at = time.monotonic()
        flush_was_due, self._flushing = self._flushing, True
        try:
            for frame in arrived:
                if frame[0] >= frames.ACK and frame[1]:
                    self._busy = frame[1] == frames.BUSY
                self.endpoint.receive(frame)
        except frames.WireError as error:
            self.lose(f"the helper broke the protocol: {error}")
        self.flush()
        self._flushing = flush_was_due

    async def _beat(self) -> None:
        """Silence is counted in beats, so that a client which was suspended or busy does not blame the network."""
        missed = 0
        while True:
            await asyncio.sleep(self._config.heartbeat_s)
            if not self.in_doubt:
                self._renew()
            if not self._lanes:
                missed = 0
                continue
            first = self._lanes[0]
            missed, first.heard = 0 if first.heard else missed + 1, False
            if missed >= _MISSED_BEATS and self._transport.resumable:
                self._dropped(f"nothing came for {missed * self._config.heartbeat_s:g} s", redial=True)
            elif missed >= _MISSED_BEATS and self._leased and self._lease_left() < 0:
                self.lose("nothing came for the whole lease")
            else:
                first.write(self.endpoint.signal(frames.ACK))
                self._faults = 0
                self._release_idle_lanes()
            if self.ended:
                return

    def _renew(self) -> None:
        if self._leased:
            self._renewed_at = time.time()

    def _lease_left(self) -> float:
        lease = max(self._config.lease_s, self._config.busy_lease_s if self._busy else 0)
        return self._heard_at + lease - time.monotonic()

    def _lane_closed(self, lane: Lane) -> None:
        self._faults += lane.fault is not None
        status = lane.exit_status
        why = lane.fault or _CLOSINGS.get(status, f"the helper ended with status {status}")
        self._dropped(why, redial=status is None)

    def _dropped(self, why: str, redial: bool) -> None:
        if not (self._transport.resumable and self._started) or self._faults > _MAX_FAULTS:
            return self.lose(why)
        self.rejoiner.trouble = why
        self._go_down()
        if redial:
            self._transport.drop()
        self._spawn(self._resume())
        self._tell(ConnectionEvent("reconnecting", why))

    def _go_down(self) -> None:
        lanes, joining, self._lanes, self._joining = self._lanes, self._joining, [], []
        for lane in lanes:
            lane.close()
        for task in joining:
            task.cancel()
        self.pause(True)

    async def _resume(self) -> None:
        try:
            lane = await self.rejoiner.resume(self._lease_left)
        except HelperGone as error:
            return self.lose(str(error))
        self._lanes, self.up = [lane], True
        self._renew()
        self._tell(ConnectionEvent("resumed"))
        lane.listen(self._received, self._lane_closed)
