"""The link to one helper, for as long as that helper lives, over however many SSH connections that takes."""

import asyncio
import os
import time
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from ptc_ssh.config.models import BackendConfig
from ptc_ssh.errors import BootstrapError, ClosedError, ConnectError, LinkLostError, PtcError, UnreachableError
from ptc_ssh.link import bootstrap
from ptc_ssh.link.call import Call, encode
from ptc_ssh.link.host import ConnectionEvent, HostInfo
from ptc_ssh.link.lane import Frame, Lane
from ptc_ssh.transport.base import Transport
from remote_bootstrap import attach, names
from remote_bootstrap.wire import frames, handshake
from remote_bootstrap.wire.endpoint import Endpoint

_MISSED_BEATS = 3
_REFUSED_LOGIN_PAUSE_S = 30  # Servers ban a client whose logins fail in quick succession.
_MAX_FAULTS = 5

# sshd lets 2 MiB into a channel each round trip, so a long upload on a long path is spread over more of them.
_EXTRA_LANES = 5
_LANES_FROM_S = 0.004
_LANES_FROM_BYTES = 3 * 1024 * 1024
_BULK_FRAME = 32 * 1024


class _HelperGone(Exception):
    pass


class Connection:
    host: HostInfo

    def __init__(self, config: BackendConfig, transport: Transport, tell: Callable[[ConnectionEvent], None]) -> None:
        self.endpoint = Endpoint(os.urandom(frames.MARKER_SIZE), time.monotonic, None)
        self.calls: set[Call] = set()
        self.up = self.ended = False
        self.trouble = ""
        """Why the link is down."""
        self._config = config
        self._transport = transport
        self._tell = tell
        self._loop = asyncio.get_running_loop()
        self._secret = os.urandom(32)
        self._leased = transport.resumable or bool(config.via)
        self._lanes: list[Lane] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._wanted = asyncio.Event()
        self._heard_at = time.monotonic()
        self._flushing = self._busy = self._widened = False
        self._attempts = self._turn = self._bulk_sent = self._faults = 0

    async def start(self) -> None:
        config, name, lane = self._config, self._transport.name, Lane(self.endpoint.marker)
        describe = Call(self, encode({"op": "helper.host.describe", "params": {}}))
        stdin = bootstrap.start_input(
            config,
            marker=self.endpoint.marker,
            secret=self._secret,
            resumable=self._transport.resumable,
            leased=self._leased,
        )
        self._lanes = [lane]
        if not await lane.open(self._transport, b"".join([stdin, *self.endpoint.output()]), config.connect_timeout_s):
            self._lanes = []
            lane.close()
            raise bootstrap.start_failure(name, config, lane.exit_status, (lane.fault or "").encode() or lane.said)
        self.up = True
        lane.listen(self._received, self._lane_closed)
        self._spawn(self._beat())
        try:
            self.host = HostInfo.model_validate(await describe.result())
        except (PtcError, OSError, ValueError) as error:
            raise BootstrapError(f"The helper on {name} did not start: {error}") from None

    def retry_now(self) -> None:
        self._wanted.set()

    def flush_soon(self) -> None:
        if not self._flushing:
            self._flushing = True
            self._loop.call_soon(self._flush)

    async def aclose(self) -> None:
        """Dismiss the helper, and wait until it has cleaned up if it can be reached."""
        lanes, was_up = self._lanes, self.up
        self._lanes = []
        for lane in lanes:
            lane.mute()
        self._end(ClosedError(f"The backend {self._transport.name} was closed while the operation was under way."))
        try:
            if lanes:
                lanes[0].write(self.endpoint.signal(frames.BYE))
            if lanes and was_up:
                async with asyncio.timeout(self._config.grace_ms / 1000 + 3):
                    await lanes[0].closed.wait()
        except TimeoutError:
            self._transport.drop()
        finally:
            for lane in lanes:
                lane.close()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def lose(self, why: str) -> None:
        if not self.ended:
            self._end(
                LinkLostError(
                    f"The link to {self._transport.name} was lost ({why}), so the operation's outcome is unknown. "
                    "Check its effects before you repeat it; the next operation connects afresh."
                )
            )
            self._tell(ConnectionEvent("lost", why))

    def _end(self, error: PtcError) -> None:
        self.ended = True
        self._go_down()
        for task in self._tasks - {asyncio.current_task()}:
            task.cancel()
        for call in list(self.calls):
            call.fail(type(error)(*error.args))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _flush(self) -> None:
        self._flushing = False
        outgoing, lanes = self.endpoint.output(), self._lanes
        if not (self.up and outgoing):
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

    def _sent_bulk(self, size: int) -> None:
        self._bulk_sent += size
        far = self.endpoint.pacer.round_trip > _LANES_FROM_S and self._transport.resumable
        if far and self._bulk_sent > _LANES_FROM_BYTES and self.endpoint.backlogged and not self._widened:
            self._widened = True
            for _ in range(_EXTRA_LANES):
                self._spawn(self._add_lane(self._lanes[0]))

    def _received(self, arrived: Sequence[Frame]) -> None:
        self._heard_at = time.monotonic()
        flush_was_due, self._flushing = self._flushing, True
        try:
            for frame in arrived:
                if frame[0] == frames.ACK and frame[1]:
                    self._busy = frame[1] == frames.BUSY
                self.endpoint.receive(frame)
        except frames.WireError as error:
            self.lose(f"the helper broke the protocol: {error}")
        self._flush()
        self._flushing = flush_was_due

    async def _beat(self) -> None:
        """Silence is counted in beats, so that a client which was suspended or busy does not blame the network."""
        missed = 0
        while True:
            await asyncio.sleep(self._config.heartbeat_s)
            if not self.up:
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

    def _release_idle_lanes(self) -> None:
        if not self._bulk_sent and len(self._lanes) > 1:
            for lane in self._lanes[1:]:
                lane.write(self.endpoint.signal(frames.BYE))
                lane.close()
            del self._lanes[1:]
            self._widened = False
        self._bulk_sent = 0

    def _lease_left(self) -> float:
        lease = max(self._config.lease_s, self._config.busy_lease_s if self._busy else 0)
        return self._heard_at + lease - time.monotonic()

    def _lane_closed(self, lane: Lane) -> None:
        self._faults += lane.fault is not None
        status = lane.exit_status
        why = lane.fault or ("the connection closed" if status is None else f"the helper ended with status {status}")
        self._dropped(why, redial=status is None)

    def _dropped(self, why: str, redial: bool) -> None:
        if not self._transport.resumable or not hasattr(self, "host") or self._faults > _MAX_FAULTS:
            return self.lose(why)
        self.trouble = why
        self._go_down()
        if redial:
            self._transport.drop()
        self._spawn(self._resume())
        self._tell(ConnectionEvent("reconnecting", why))

    def _go_down(self) -> None:
        lanes, self._lanes, self.up, self._widened = self._lanes, [], False, False
        for lane in lanes:
            lane.close()
        for call in list(self.calls):
            call.wake()

    async def _resume(self) -> None:
        since = time.monotonic()
        while True:
            self._wanted.clear()
            try:
                lane = await self._attach(extra=False)
                self.endpoint.resume(lane.first[0][3])
                break
            except (_HelperGone, frames.WireError) as error:
                return self.lose(str(error))
            except UnreachableError as error:
                self.trouble, pause = str(error), min(max((time.monotonic() - since) / 25, 0.01), 2)
            except PtcError as error:
                self.trouble, pause = str(error), _REFUSED_LOGIN_PAUSE_S
            self._transport.drop()
            if self._lease_left() < 0:
                return self.lose(f"it stayed down for the whole lease: {self.trouble}")
            try:
                async with asyncio.timeout(min(pause, self._lease_left())):
                    await self._wanted.wait()
            except TimeoutError:
                pass
        self._lanes, self.up = [lane], True
        self._tell(ConnectionEvent("resumed"))
        lane.listen(self._received, self._lane_closed)

    async def _add_lane(self, beside: Lane) -> None:
        try:
            lane = await self._attach(extra=True)
        except (ConnectError, _HelperGone, frames.WireError):
            return  # The server allows no more channels, or the first lane is about to report the trouble.
        if self._lanes[:1] == [beside]:
            self._lanes.append(lane)
            lane.listen(self._received, self._lane_closed)
        else:
            lane.close()

    async def _attach(self, extra: bool) -> Lane:
        """A new channel to the helper, once both sides have proved who they are."""
        self._attempts += 1
        request = handshake.make_request(self._secret, self._attempts, self.endpoint.received, extra)
        host, lane = self.host, Lane(self.endpoint.marker)
        stdin = bootstrap.attach_input(
            (names.unescape(host.python), *bootstrap.interpreters(self._config)),
            folder=names.unescape(host.state),
            hostname=host.hostname,
            pid=host.pid,
            request=request,
        )
        try:
            if not await lane.open(self._transport, stdin, self._config.connect_timeout_s):
                if lane.exit_status == attach.GONE:
                    raise _HelperGone("the helper has ended")
                elsewhere = lane.exit_status == attach.OTHER_MACHINE
                raise UnreachableError(f"the login led {'to another machine' if elsewhere else 'nowhere'}")
            _, _, _, received, _, answer = lane.first[0]
            handshake.check_answer(self._secret, request, received, answer)
        except BaseException:
            lane.close()
            raise
        return lane
