"""Handles on a running process and on a terminal."""

import asyncio
import signal as signals
from collections.abc import AsyncIterator, Coroutine
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, Self

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, ByteStream

from ptc_ssh.config.models import SandboxPolicy
from ptc_ssh.errors import ClosedError, PtcError
from ptc_ssh.link.call import Call
from ptc_ssh.link.link import Link
from ptc_ssh.services import process_streams as streams
from ptc_ssh.services import process_wire as wire
from ptc_ssh.services.process_types import CompletedProcess, Exit, SpawnSpec
from ptc_ssh.services.replies import checked
from ptc_ssh.services.sandbox import explained
from remote_bootstrap.processes.collect import DENIAL_BYTES, Tail


class _Handle:
    pid: int
    """As commands under the same policy see it."""

    def __init__(self, link: Link, call: Call, *, outlive: bool = False) -> None:
        self._link = link
        self._call = call
        self._outlive = outlive
        self._exit: Exit | None = None
        self._waiting = asyncio.Lock()
        self._tasks: list[asyncio.Task[None]] = []
        self._closed = False

    async def wait(self) -> Exit:
        """Until the process itself exits, whether or not its output has been read. Cancelling leaves it running."""
        async with self._waiting:
            if self._exit is None:
                self._require_open()
                self._exit = checked(wire.Ended, await self._next_event()).as_exit()
            return self._exit

    async def wait_for_tree(self, timeout_ms: float | None = None) -> bool:
        """Whether the process and all that it started have gone within the time. Nothing is killed."""
        params = {"timeout_ms": wire.duration("timeout_ms", timeout_ms)}
        return await self._ask("processes.ops.wait_for_tree", params) is True

    async def send_signal(self, signal: signals.Signals | str, *, group: bool = False) -> None:
        await self._ask("processes.ops.send_signal", {"name": _signal_name(signal), "group": group})

    async def terminate(self) -> None:
        """SIGTERM to the whole tree, then SIGKILL after the grace. Returns when all are gone; safe to repeat."""
        if not self._closed:
            await self._ask("processes.ops.terminate", {})

    @asynccontextmanager
    async def _held(self) -> AsyncIterator[Self]:
        try:
            try:
                self.pid = checked(wire.Started, await self._next_event()).pid
            except BaseException:
                self._call.cancel()  # Ahead of the release, which finds nothing if the process has yet to start.
                raise
            yield self
        finally:
            with anyio.CancelScope(shield=True):
                await self._release()

    async def _release(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()
        with suppress(PtcError, OSError):  # A call that failed has left nothing.
            if not self._call.done or checked(wire.Ended, await self._call.result()).survivors:
                await self._link.clean_up("processes.ops.release", {"process": self._call.id, "end": not self._outlive})
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]

    async def _next_event(self) -> Any:
        """When there is none, the result raises the reason."""
        async with aclosing(self._call.events()) as events:  # type: ignore[type-var]
            return await anext(events, None) or await self._call.result()

    async def _ask(self, op: str, params: dict[str, Any]) -> Any:
        self._require_open()
        if self._call.done:
            await self._call.result()  # After a lost link this raises: the new helper's ids mean other processes.
        return await self._link.call(op, {"process": self._call.id, **params})

    def _require_open(self) -> None:
        if self._closed:
            raise ClosedError("this process's `async with` block has ended")


class Process(_Handle):
    """From `Subprocess.spawn`. The streams that were asked for as pipes are its attributes."""

    def __init__(self, link: Link, call: Call, spec: SpawnSpec, policy: SandboxPolicy | None) -> None:
        super().__init__(link, call, outlive=spec.outlive)
        self._spec = spec
        self._policy = policy
        self._errors = Tail(DENIAL_BYTES)
        self._gathered = wire.Gathered(call, (spec.stdout, spec.stderr))
        self._copies: list[asyncio.Task[None]] = []
        self.stdin: ByteSendStream | None = streams.Writer(call, wire.STDIN) if spec.stdin == "pipe" else None
        self.stdout: ByteReceiveStream | None = streams.Reader(call, 1) if spec.stdout == "pipe" else None
        self.stderr: ByteReceiveStream | None = streams.Reader(call, 2) if spec.stderr == "pipe" else None
        self.control: ByteStream | None = streams.Duplex(call, wire.CONTROL) if spec.control else None

    async def result(self) -> CompletedProcess:
        """The exit with the collected streams, once all output has left the host: read pipes before or beside it."""
        value = await self._call.result()
        if self._copies:
            await asyncio.wait(self._copies)
        done = self._gathered.completed(value)
        if done.exit_code and (errors := self._errors.data.decode(errors="replace")):
            return replace(done, sandbox=await explained(done.sandbox, errors, self._link, self._policy))
        return done

    @asynccontextmanager
    async def _held(self) -> AsyncIterator[Self]:
        async with super()._held():
            spec = self._spec
            if isinstance(spec.stdin, bytes):
                self._start(wire.feed(self._call, spec.stdin))
            elif spec.stdin == "inherit":
                self._start(streams.copy_own_stdin(self._call, wire.STDIN))
            modes = enumerate((spec.stdout, spec.stderr), 1)
            self._copies = [self._start(self._copy(port)) for port, mode in modes if mode == "inherit"]
            yield self
            if self._exit is not None and self._copies:
                await asyncio.wait(self._copies)

    async def _copy(self, port: int) -> None:
        if not await streams.copy_to_own(self._call, port, self._errors if port == 2 else None):
            await self.send_signal("SIGPIPE", group=True)
            if not await self.wait_for_tree(self._spec.grace_ms):
                await self.terminate()


class Terminal(_Handle):
    """From `Subprocess.spawn_terminal`."""

    def __init__(self, link: Link, call: Call) -> None:
        super().__init__(link, call)
        self.output: ByteReceiveStream = streams.Reader(call, 1)

    async def write(self, data: bytes | str) -> None:
        """Type `data`. Enter is "\\r", and control characters do what they do at a keyboard."""
        self._require_open()
        await self._call.write(wire.STDIN, data.encode() if isinstance(data, str) else data)

    async def resize(self, *, rows: int, columns: int) -> None:
        await self._ask("terminals.ops.resize", terminal_size(rows, columns))

    async def signal_foreground(self, signal: signals.Signals | str) -> int:
        """Signal the process group that has the terminal, and return its id."""
        return int(await self._ask("terminals.ops.signal_foreground", {"name": _signal_name(signal)}))


def terminal_size(rows: int, columns: int) -> dict[str, int]:
    if not all(isinstance(count, int) and 0 < count < 65536 for count in (rows, columns)):
        raise ValueError(f"rows and columns must be from 1 to 65535, not {rows!r} and {columns!r}")
    return {"rows": rows, "columns": columns}


def _signal_name(signal: signals.Signals | str) -> str:
    """Numbers differ between systems, so names travel."""
    return signal if isinstance(signal, str) else signals.Signals(signal).name
