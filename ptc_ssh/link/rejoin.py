"""Opening one more channel to a helper that is running."""

import asyncio
import os
import time
from collections.abc import Callable

from ptc_ssh.config.models import BackendConfig
from ptc_ssh.errors import UnreachableError
from ptc_ssh.link import bootstrap
from ptc_ssh.link.host import HostInfo
from ptc_ssh.link.lane import Lane
from ptc_ssh.transport.base import Transport
from remote_bootstrap import attach, names
from remote_bootstrap.wire import frames, handshake
from remote_bootstrap.wire.endpoint import Endpoint

_REFUSED_LOGIN_PAUSE_S = 30  # Servers ban a client whose logins fail in quick succession.


class HelperGone(Exception):
    """No later attempt can reach this helper."""


class Rejoiner:
    """Holds the link's secret."""

    host: HostInfo

    def __init__(self, config: BackendConfig, transport: Transport, endpoint: Endpoint) -> None:
        self.secret = os.urandom(32)
        self.trouble = ""
        """Why the link is down."""
        self._config = config
        self._transport = transport
        self._endpoint = endpoint
        self._wanted = asyncio.Event()
        self._attempts = 0

    def retry_now(self) -> None:
        self._wanted.set()

    async def resume(self, lease_left: Callable[[], float]) -> Lane:
        """Dial until the helper answers. There is always one attempt, since its lease may be the longer one."""
        since = time.monotonic()
        while True:
            self._wanted.clear()
            try:
                return await self.attach(extra=False)
            except HelperGone:
                raise
            except UnreachableError as error:
                self.trouble, pause = str(error), min(max((time.monotonic() - since) / 25, 0.01), 2)
            except Exception as error:  # The caller's prompt callback too: nobody else is there to catch it.
                self.trouble, pause = str(error) or type(error).__name__, _REFUSED_LOGIN_PAUSE_S
            self._transport.drop()
            if lease_left() < 0:
                raise HelperGone(f"it stayed down for the whole lease: {self.trouble}")
            try:
                async with asyncio.timeout(min(pause, lease_left())):
                    await self._wanted.wait()
            except TimeoutError:
                pass

    async def attach(self, extra: bool) -> Lane:
        """A new channel, once both sides have proved who they are. Unless it is `extra`, it replaces all others."""
        self._attempts += 1
        endpoint, host = self._endpoint, self.host
        request = handshake.make_request(self.secret, self._attempts, endpoint.received, extra)
        stdin = bootstrap.attach_input(
            (names.unescape(host.python), *bootstrap.interpreters(self._config)),
            folder=names.unescape(host.state),
            hostname=host.hostname,
            pid=host.pid,
            request=request,
        )
        lane = Lane(endpoint.marker)
        try:
            if not await lane.open(self._transport, stdin, self._config.connect_timeout_s):
                if lane.exit_status == attach.GONE:
                    raise HelperGone("the helper has ended")
                if lane.exit_status == attach.OTHER_MACHINE:
                    raise UnreachableError(f"the login led to another machine than {host.hostname!r}")
                raise UnreachableError(lane.fault or "the login worked, but the helper did not answer")
            _, _, _, received, _, answer = lane.first[0]
            try:
                handshake.check_answer(self.secret, request, received, answer)
                if not extra:
                    endpoint.resume(received)
            except frames.WireError as error:
                raise HelperGone(str(error)) from None
        except BaseException:
            lane.close()
            raise
        return lane
