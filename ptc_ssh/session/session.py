"""One conversation's use of a backend and a registry."""

import asyncio
import os
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any, Self, TypedDict, Unpack

from ptc_ssh.backend import Backend
from ptc_ssh.config.models import SandboxMode, SandboxPolicy
from ptc_ssh.errors import ClosedError
from ptc_ssh.runtime.types import Cancellation, Language, Omitted, RunRequest
from ptc_ssh.session import formats, prompt, spill
from ptc_ssh.session.activity import Activity
from ptc_ssh.session.event_log import EventLog
from ptc_ssh.session.formats import Format
from ptc_ssh.session.programs import CodeResult, program_policy, run_program
from ptc_ssh.session.run_code import LANGUAGE_NAMES, as_value, run_code_tool, run_failure
from ptc_ssh.tools.content import encode_text
from ptc_ssh.tools.context import Caller, ToolContext
from ptc_ssh.tools.decisions import Approver
from ptc_ssh.tools.events import Listener
from ptc_ssh.tools.execution import Execution
from ptc_ssh.tools.outcome import Outcome
from ptc_ssh.tools.registry import ToolRegistry
from ptc_ssh.tools.results import ToolResult, failure_from
from ptc_ssh.tools.scheduler import Scheduler
from ptc_ssh.tools.tool import RUN_CODE
from ptc_ssh.tracing import active_tracer

ToolCall = tuple[str, Any] | tuple[str, Any, str | None]
"""A name, its arguments (an object, or JSON text) and, if the model gave one, the call's id."""


class CallOptions(TypedDict, total=False):
    agent: ToolRegistry | None
    """The scope, or another registry altogether, whose tools, hooks and mode apply."""
    approver: Approver | None
    on_event: Listener | None
    """Hears of these calls, beside the session's own callback."""
    on_log: Callable[[str], None] | None
    """Gets what programs print and tools report, as it happens."""
    cancellation: Cancellation | None


class Session:
    """Owns what its calls leave on the host: jobs, terminals, spill files and the record of files read.

    Making or entering one does not connect. Closing it cancels its calls, and leaves the backend open.
    """

    def __init__(
        self,
        backend: Backend,
        registry: ToolRegistry | None = None,
        *,
        language: Language = "python",
        approver: Approver | None = None,
        on_event: Listener | None = None,
        event_log: str | os.PathLike[str] | None = None,
        program_sandbox: SandboxPolicy | SandboxMode | None = None,
        one_shot: bool = False,
        patience_ms: float | None = None,
    ) -> None:
        if language not in LANGUAGE_NAMES:
            raise ValueError(f"language must be 'python' or 'typescript', not {language!r}")
        config = backend.config
        self.id = os.urandom(6).hex()
        self.backend = backend
        self.registry = ToolRegistry() if registry is None else registry
        self.language = language
        self.one_shot = one_shot
        self.patience_ms = patience_ms
        self.run_code_tool = run_code_tool(language, config, self._run_program)
        self._approver = approver
        self._program_sandbox = (
            SandboxPolicy.model_validate(program_sandbox) if program_sandbox else config.program_sandbox
        )
        log_path = event_log or config.event_log
        self._log = EventLog(log_path) if log_path else None
        self._listeners: tuple[Listener, ...] = tuple(each for each in (self._log, on_event) if each is not None)
        self._numbers = count(1)
        self._owner: int | None = None
        self._activity = Activity()

    async def __aenter__(self) -> Self:
        if self.registry.view().offers(RUN_CODE) and not self.one_shot:
            self.backend.runtime(self.language)  # Warms a process.
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._activity.close(self._release)

    def tool_definitions(
        self, format: Format = "anthropic", *, agent: ToolRegistry | None = None
    ) -> list[dict[str, Any]]:
        """The tools that the model may call directly, sorted by name."""
        formats.check_format(format)
        view = (agent or self.registry).view()
        tools = {**view.tools, RUN_CODE: self.run_code_tool}
        return [formats.definition(tools[name], format) for name in sorted(tools) if view.offers(name)]

    def system_prompt(self, *, agent: ToolRegistry | None = None) -> str:
        agent, backend = agent or self.registry, self.backend
        read_only = self.program_policy(agent).mode == "read-only"
        return prompt.system_prompt(agent.view(), self.language, backend.name, backend.config.workspace, read_only)

    def tool_results(
        self, results: Iterable[ToolResult], format: Format = "anthropic", *, agent: ToolRegistry | None = None
    ) -> list[dict[str, Any]]:
        """The messages to append to the conversation or, for MCP, one `CallToolResult` for each result."""
        formats.check_format(format)
        if format == "mcp":
            tools = (agent or self.registry).tools
            return [formats.mcp_result(result, tools.get(result.name)) for result in results]
        return formats.anthropic_messages(results) if format == "anthropic" else formats.openai_messages(results)

    async def call(
        self, name: str, arguments: Any = None, *, call_id: str | None = None, **options: Unpack[CallOptions]
    ) -> ToolResult:
        """Make a model's tool call. Whatever goes wrong with it is in the result, for the model to read."""
        return (await self.call_many([(name, arguments, call_id)], **options))[0]

    async def call_many(self, calls: Iterable[ToolCall], **options: Unpack[CallOptions]) -> list[ToolResult]:
        """Make a model's batch of calls, overlapping those that may overlap. Results come in the same order."""
        return await self._schedule(self._caller(options), calls, options.get("cancellation"))

    async def run_code(
        self,
        code: str,
        *,
        timeout_ms: float | Omitted | None = Omitted.OMITTED,
        cwd: str | None = None,
        sandbox: SandboxPolicy | SandboxMode | None = None,
        call_id: str | None = None,
        **options: Unpack[CallOptions],
    ) -> CodeResult:
        """Run a program of your own, in any mode. Hooks govern its calls, but are not asked about the run itself."""
        run = {"timeout_ms": timeout_ms, "cwd": cwd, "sandbox": sandbox, "cancellation": options.get("cancellation")}
        return await self._run_logged(self._caller(options), call_id or self._new_id(), code, run)

    @property
    def owner(self) -> int:
        if self._owner is None:
            self._owner = self.backend.link.new_owner()
        return self._owner

    def program_policy(self, agent: ToolRegistry) -> SandboxPolicy:
        return program_policy(self.backend.config.sandbox, self._program_sandbox, agent.view())

    async def shorten(self, text: str) -> str:
        return await spill.shorten(self.backend.link, self.owner, text)

    async def call_within(self, parent: ToolContext, name: str, arguments: Any) -> ToolResult:
        return (await self._schedule(parent.nested(), [(name, arguments)], None))[0]

    async def run_code_within(self, parent: ToolContext, code: str, **options: Any) -> CodeResult:
        return await self._run_logged(parent.nested(), self._new_id(), code, options)

    def _new_id(self) -> str:
        return f"{self.id}-{next(self._numbers)}"

    def _caller(self, options: CallOptions) -> Caller:
        if self._activity.closed:
            raise ClosedError("this session is closed; open a new one")
        if unknown := options.keys() - CallOptions.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        on_event = options.get("on_event")
        listeners = self._listeners if on_event is None else (*self._listeners, on_event)
        if tracer := active_tracer():
            from ptc_ssh.session.spans import CallSpans

            listeners = (*listeners, CallSpans(tracer, self.backend.name))
        return Caller(
            self,
            options.get("agent") or self.registry,
            options.get("approver") or self._approver,
            listeners,
            options.get("on_log"),
            asyncio.get_running_loop(),
        )

    async def _schedule(
        self, caller: Caller, calls: Iterable[ToolCall], cancellation: Cancellation | None
    ) -> list[ToolResult]:
        batch = [self._execution(caller, call) for call in calls]
        scheduler = Scheduler(self.backend.config.max_parallel_sub_calls)
        async with self._activity.track(scheduler.stop, cancellation):
            for call in batch:
                scheduler.submit(call)
            await scheduler.drain()
        return [call.outcome.result() for call in batch]

    def _execution(self, caller: Caller, call: ToolCall) -> Execution:
        match call:
            case (name, arguments, *rest) if len(rest) < 2:
                return Execution.of_raw(caller, (rest[0] if rest else None) or self._new_id(), name, arguments)
        raise TypeError(f"a call is (name, arguments) or (name, arguments, id), not {call!r:.80}")

    async def _run_logged(self, caller: Caller, call_id: str, code: str, options: dict[str, Any]) -> CodeResult:
        """A run that is no tool call gets the same two events, so that its calls have a parent in the log."""
        if not isinstance(code, str):
            raise TypeError(f"code must be a str, not {type(code).__name__}")
        ctx = ToolContext(caller, call_id, RUN_CODE, {"code": encode_text(code).decode()})
        if not caller.listeners:
            return await self._run_program(ctx, code, **options)
        ctx.emit("tool/call", {"arguments": ctx.arguments})
        outcome = Outcome(ctx)
        outcome.tool = self.run_code_tool
        try:
            result = await self._run_program(ctx, code, **options)
            if result.error:
                outcome.fail(failure_from(run_failure(result)))
            else:
                outcome.value = as_value(result)
            return result
        except BaseException as error:
            outcome.fail(failure_from(error))
            raise
        finally:
            ctx.emit("tool/result", outcome.for_log())

    async def _run_program(
        self,
        ctx: ToolContext,
        code: str,
        timeout_ms: float | Omitted | None = Omitted.OMITTED,
        cwd: str | None = None,
        sandbox: SandboxPolicy | SandboxMode | None = None,
        cancellation: Cancellation | None = None,
    ) -> CodeResult:
        policy, stop = sandbox or self.program_policy(ctx.agent), Cancellation()
        if isinstance(policy, str):  # A mode keeps this session's other settings for programs.
            policy = self.program_policy(ctx.agent).model_copy(update={"mode": self.backend.policy(policy).mode})
        request = RunRequest(program=code, cwd=cwd, timeout_ms=timeout_ms, sandbox=policy, cancellation=stop)
        async with self._activity.track(stop.cancel, cancellation):
            return await run_program(self.backend, self.language, ctx, request)

    async def _release(self) -> None:
        try:
            if self._owner is not None:
                await self.backend.link.close_owner(self._owner)
        finally:
            if self._log:
                self._log.close()
