"""The calls that a program makes: who serves them, and how their outcomes get back."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from ptc_ssh.config.models import SandboxPolicy
from ptc_ssh.errors import OperationError
from ptc_ssh.link.call import Call
from ptc_ssh.link.link import Link
from ptc_ssh.runtime.control import CallFrame, Control, ProtocolViolation
from ptc_ssh.runtime.types import Binding, Dispatcher, ProgramCall
from remote_bootstrap.lossless import NotLossless, snapshot

CONTROL_PORT = 7


class Calls:
    """All the calls of one run. Once it is closed, outcomes are dropped."""

    run: Call
    """The operation that runs the program. It is set before any call can come."""

    def __init__(
        self,
        link: Link,
        control: Control,
        bindings: Sequence[Binding],
        integers: range,
        on_violation: Callable[[ProtocolViolation], None],
    ) -> None:
        self._link = link
        self._control = control
        self._integers = integers
        self._on_violation = on_violation
        self._dispatchers = {b.global_name: b.dispatcher or _Functions(b.functions) for b in bindings}
        self._closed = False
        self._changed = asyncio.Event()
        self._turns = 0
        self._on_host: set[Call] = set()

    @property
    def has_unread_outcome(self) -> bool:
        """Whether the copy of a result has come, and the task that waits for it has yet to run."""
        return any(call.done for call in self._on_host)

    def submit(self, frame: CallFrame) -> None:
        self._dispatchers[frame.global_name].submit(_ProgramCall(self, frame))

    def reply(self, call_id: int, name: str, value: Any) -> None:
        try:
            value = snapshot(value, "result", self._integers)
        except NotLossless as refusal:
            self.fail(call_id, f"{name} gave a result that cannot be sent to the program: {refusal}")
        else:
            self._send(call_id, self._control.reply, value)

    def fail(self, call_id: int, message: str) -> None:
        self._send(call_id, self._control.failure, message.encode("utf-8", "backslashreplace").decode())

    async def run_on_host(
        self, call_id: int, op: str, params: dict[str, Any], policy: SandboxPolicy | None, owner: int | None, copy: bool
    ) -> Any:
        deliver = {"run": self.run.id, "turn": self._turns, "id": call_id, "copy": copy}
        try:
            opening = self._link.open(op, params, policy=policy, owner=owner, deliver=deliver)
        except (OperationError, ValueError) as error:
            self.fail(call_id, str(error))
            raise
        self._turns += 1
        # The program may have the outcome, and call again, before our copy has been read.
        self._control.release(call_id)
        while not (self._link.connected or self._closed):
            await self._wait_for_change()
        if self._closed or self.run.done:
            raise OperationError("ABORTED", "the program ended before this call started")
        async with opening as call:
            self._on_host.add(call)
            try:
                return await call.result()
            finally:
                self._on_host.discard(call)

    def close(self) -> None:
        self._closed = True
        self._changed.set()
        for call in self._on_host:
            call.cancel()

    def give_up(self) -> None:
        """The host does not answer, so stop waiting for it. It gets the cancellations if the link comes back."""
        for call in (self.run, *self._on_host):
            call.fail(OperationError("ABORTED", "the program ended while the host was out of reach"))

    async def aclose(self) -> None:
        await asyncio.gather(*(dispatcher.aclose() for dispatcher in self._dispatchers.values()))

    async def _wait_for_change(self) -> None:
        """The link's own wait ends at the connect timeout, and a turn that never came would block all later ones."""
        self._changed.clear()
        unsubscribe = self._link.subscribe(lambda _: self._changed.set())
        try:
            await self._changed.wait()
        finally:
            unsubscribe()

    def _send(self, call_id: int, frame: Callable[[int, Any], bytes], content: Any) -> None:
        if self._closed or not self._control.release(call_id):
            return
        try:
            data = frame(call_id, content)
            limit = self._link.config.max_message_bytes
            if self.run.queued(CONTROL_PORT) + len(data) - 4 > limit:
                raise ProtocolViolation(
                    f"results that the program has not read take more than {limit} bytes (max_message_bytes); "
                    "await fewer large results at a time"
                )
        except ProtocolViolation as violation:
            self._on_violation(violation)
        else:
            self.run.write_nowait(CONTROL_PORT, data)


class _ProgramCall:
    __slots__ = ("_calls", "_id", "args", "name")

    def __init__(self, calls: Calls, frame: CallFrame) -> None:
        self.name = frame.name
        self.args = frame.args
        self._calls = calls
        self._id = frame.id

    def reply(self, value: Any) -> None:
        self._calls.reply(self._id, self.name, value)

    def fail(self, message: str) -> None:
        self._calls.fail(self._id, message)

    async def run_on_host(
        self, op: str, params: dict[str, Any], *, policy: SandboxPolicy | None, owner: int | None, copy: bool = True
    ) -> Any:
        return await self._calls.run_on_host(self._id, op, params, policy, owner, copy)


class _Functions(Dispatcher):
    """Serves a binding that brings no dispatcher: every call starts as it arrives."""

    def __init__(self, functions: Mapping[str, Callable[[Any], Any]]) -> None:
        self._functions = dict(functions)
        self._tasks: set[asyncio.Future[Any]] = set()

    def submit(self, call: ProgramCall) -> None:
        try:
            result = self._functions[call.name](call.args)
        except Exception as error:
            return _fail(call, error)
        if inspect.isawaitable(result):
            self._settle_later(call, result)
        else:
            call.reply(result)

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _settle_later(self, call: ProgramCall, result: Awaitable[Any]) -> None:
        def settle(task: asyncio.Future[Any]) -> None:
            self._tasks.discard(task)
            if task.cancelled():
                call.fail(f"{call.name} was cancelled")
            elif error := task.exception():
                _fail(call, error)
            else:
                call.reply(task.result())

        task = asyncio.ensure_future(result)
        self._tasks.add(task)
        task.add_done_callback(settle)


def _fail(call: ProgramCall, error: BaseException) -> None:
    call.fail(str(error) or type(error).__name__)
