"""What a tool's body and the hooks know about a call."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from ptc_ssh.config.models import SandboxPolicy
from ptc_ssh.runtime.types import Cancellation, RunResult
from ptc_ssh.tools.content import Block, Rendering, blocks
from ptc_ssh.tools.decisions import Approver
from ptc_ssh.tools.events import Event, EventType, Listener
from ptc_ssh.tools.results import ToolResult, logger

if TYPE_CHECKING:
    from ptc_ssh.backend import Backend
    from ptc_ssh.tools.registry import ToolRegistry
    from ptc_ssh.tools.tool import Tool


class CallingSession(Protocol):
    """What the pipeline needs of a session."""

    id: str
    backend: "Backend"
    one_shot: bool
    patience_ms: float | None

    @property
    def owner(self) -> int:
        """The key of the session's state on the host."""

    @property
    def run_code_tool(self) -> "Tool": ...

    def program_policy(self, agent: "ToolRegistry") -> SandboxPolicy: ...

    async def shorten(self, text: str) -> str:
        """The head and tail of a long text, and where the rest is."""

    async def call_within(self, parent: "ToolContext", name: str, arguments: Any) -> ToolResult: ...

    async def run_code_within(self, parent: "ToolContext", code: str, **options: Any) -> RunResult: ...


@dataclass(frozen=True, slots=True)
class Caller:
    """What the calls of one batch or one program have in common."""

    session: CallingSession
    agent: "ToolRegistry"
    approver: Approver | None
    listeners: tuple[Listener, ...]
    on_log: Callable[[str], None] | None
    loop: asyncio.AbstractEventLoop
    parent: "ToolContext | None" = None


class ToolContext:
    """One call. Hooks are given it, and so is a tool that has a parameter of this type."""

    __slots__ = (
        "_arguments", "_awaited", "approval_s", "call_id", "caller", "cancelled", "contexts", "name", "policy", "stop",
    )  # fmt: skip

    def __init__(self, caller: Caller, call_id: str, name: str, arguments: Any) -> None:
        self.caller = caller
        self.call_id = call_id
        self.name = name
        self.cancelled = False
        """Set once the result is no longer wanted. A blocking body that runs long should poll it."""
        self.policy: SandboxPolicy | None = None
        """The wider policy that this call was granted."""
        self.contexts: list[Block] = []
        self.approval_s = 0.0
        self.stop: Cancellation | None = None
        """A body that sets this is cancelled through it, and so can still report what it did."""
        self._arguments = arguments
        self._awaited: tuple[asyncio.Task[Any], ...] = ()

    @property
    def arguments(self) -> Any:
        """A fresh copy each time, so that nobody can change what the others see."""
        return copy_json(self._arguments)

    @property
    def agent(self) -> "ToolRegistry":
        return self.caller.agent

    @property
    def backend(self) -> "Backend":
        return self.caller.session.backend

    @property
    def sandbox(self) -> SandboxPolicy:
        return self.policy or self.backend.config.sandbox

    @property
    def one_shot(self) -> bool:
        """Whether the session ends with this call."""
        return self.caller.session.one_shot

    @property
    def patience_ms(self) -> float | None:
        """How long the model's client waits for this call. A program has its own deadline instead."""
        return None if self.caller.parent else self.caller.session.patience_ms

    @property
    def parent_id(self) -> str | None:
        return self.caller.parent.call_id if self.caller.parent else None

    @property
    def root_id(self) -> str:
        return self.caller.parent.root_id if self.caller.parent else self.call_id

    def add_context(self, content: Rendering) -> None:
        """Show the model this after the result. From a program's call, it arrives once the program has ended."""
        self.contexts.extend(blocks(content))

    def log(self, text: str) -> None:
        """Report progress to the caller's `on_log`, from any thread."""
        if self.caller.on_log:
            self.caller.loop.call_soon_threadsafe(self.caller.on_log, text)

    async def call(self, name: str, arguments: Any = None) -> ToolResult:
        """Call another tool as the same agent."""
        return await self.caller.session.call_within(self, name, arguments)

    async def run_code(self, code: str, **options: Any) -> RunResult:
        """Run a program as the same agent. It takes the `timeout_ms`, `cwd` and `sandbox` of `Session.run_code`."""
        return await self.caller.session.run_code_within(self, code, **options)

    def wait[T](self, work: Coroutine[Any, Any, T]) -> T:
        """From a blocking body: run `work`, such as a call of the backend, on the session's event loop.

        If this call is cancelled, so is `work`, and this raises `concurrent.futures.CancelledError`.
        """
        try:
            on_loop = asyncio.get_running_loop() is self.caller.loop
        except RuntimeError:
            on_loop = False
        if on_loop:
            work.close()
            raise RuntimeError("wait() would block the event loop; use await here")
        return asyncio.run_coroutine_threadsafe(self._serve(work), self.caller.loop).result()

    def cancel(self) -> None:
        self.cancelled = True
        for task in self._awaited:
            task.cancel()

    async def _serve[T](self, work: Coroutine[Any, Any, T]) -> T:
        task = asyncio.create_task(work)
        if self.cancelled:
            task.cancel()
        self._awaited += (task,)
        try:
            return await task
        finally:
            self._awaited = tuple(other for other in self._awaited if other is not task)

    def nested(self) -> Caller:
        """The caller of whatever this call calls."""
        return replace(self.caller, parent=self)

    def emit(self, kind: EventType, data: dict[str, Any]) -> None:
        caller = self.caller
        ids = self.call_id, self.parent_id, self.root_id
        event = Event(kind, time.time(), caller.session.id, caller.agent.name, self.name, *ids, data)
        for hook in caller.agent.view().hooks("log", self.name):
            try:
                reshaped = hook(replace(event, data=copy_json(event.data)))
                event = reshaped if isinstance(reshaped, Event) else event
            except Exception:
                logger.exception("A log hook raised, so the event is logged without its changes")
        for listener in caller.listeners:
            try:
                listener(event)
            except Exception:
                logger.exception("An event callback raised")


def copy_json(value: Any) -> Any:
    if type(value) is dict:
        return {key: copy_json(item) for key, item in value.items()}
    return [copy_json(item) for item in value] if type(value) is list else value
