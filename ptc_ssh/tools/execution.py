"""The one pipeline, for a model's calls and a program's alike. The scheduler decides when each stage runs."""

import asyncio
import json
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import replace
from typing import Any, Self

from ptc_ssh.runtime.types import ProgramCall
from ptc_ssh.tools.admission import check_guards_and_arguments, consult_hooks, find_tool, unknown_tool
from ptc_ssh.tools.approval import escalate
from ptc_ssh.tools.content import Text, is_longer, text_of
from ptc_ssh.tools.context import Caller, ToolContext, copy_json
from ptc_ssh.tools.host_tool import HostTool
from ptc_ssh.tools.outcome import Outcome
from ptc_ssh.tools.results import ToolError, ToolFailure, failure_from
from ptc_ssh.tools.threads import call_user, resolved
from ptc_ssh.tools.tool import RUN_CODE, BaseTool, Tool
from remote_bootstrap.lossless import NotLossless, snapshot

# Each stage runs in a task of the scheduler's, so a cancellation is meant for this call alone.
_FAILURES = (Exception, SystemExit, asyncio.CancelledError)
_NOT_STARTED = ToolFailure("ABORTED_BEFORE_DISPATCH", "The call was cancelled before it ran.")


class Execution:
    """One call on its way: `begin`, `consult` if that says so, `route`, `run`, `commit`.

    A failure becomes its outcome. Nothing is raised.
    """

    __slots__ = ("_args", "_params", "_reviewable", "ctx", "direct", "finished", "outcome", "program", "task", "tool")

    def __init__(self, ctx: ToolContext, program: ProgramCall | None = None) -> None:
        self.ctx = ctx
        self.program = program
        self.outcome = Outcome(ctx)
        self.tool: BaseTool | None = None
        self.direct = False
        """Whether the program gets the outcome from the helper, and we only a copy."""
        self.finished = False
        self.task: asyncio.Task[None] | None = None
        """Set while there is something to interrupt."""
        self._args = ctx._arguments
        self._params: dict[str, Any]
        self._reviewable = False

    @classmethod
    def of_raw(cls, caller: Caller, call_id: str, name: str, arguments: Any) -> Self:
        """A call whose arguments, an object or JSON text, nobody has checked and the caller may still change."""
        if not isinstance(name, str):
            raise TypeError(f"a tool's name must be a str, not {type(name).__name__}")
        failure = None
        try:
            if isinstance(arguments, str):
                arguments = json.loads(arguments) if arguments.strip() else None
            arguments = {} if arguments is None else snapshot(arguments, "arguments")
        except (ValueError, RecursionError) as error:
            problem = error if isinstance(error, NotLossless) else f"they are not valid JSON ({error})"
            arguments, failure = None, ToolFailure("INVALID_ARGS", f"Bad arguments for {name}: {problem}.")
        call = cls(ToolContext(caller, call_id, name, arguments))
        call.outcome.error = failure
        return call

    def is_parallel(self) -> bool:
        tool = find_tool(self.ctx)
        if tool is None or not callable(tool.parallel):
            return tool is not None and tool.parallel is True
        try:
            return tool.input_checker.accepts(self._args) and tool.parallel(self.ctx.arguments) is True
        except Exception:
            return False

    def begin(self) -> bool:
        """Decide what can be decided at once. True if hooks or the approver have yet to be consulted."""
        ctx = self.ctx
        if ctx.caller.listeners:
            ctx.emit("tool/ptc-dispatch-start" if self.program else "tool/call", {"arguments": ctx.arguments})
        if self.outcome.error:
            return False
        if type(self._args) is not dict:  # Before the hooks, which may take it for granted.
            self._refuse(
                ToolError(f"Bad arguments for {ctx.name}: they must be an object of named values.", "INVALID_ARGS")
            )
            return False
        tool = self.tool = self.outcome.tool = find_tool(ctx)
        if tool is None:
            self._refuse(unknown_tool(ctx))
        elif ctx.caller.agent.view().hooks("pre", ctx.name) or self._escalates(tool):
            return True
        else:
            try:
                check_guards_and_arguments(ctx, tool, self._args)
            except Exception as error:
                self._refuse(error)
        return False

    async def consult(self) -> None:
        ctx, tool = self.ctx, self.tool
        assert tool is not None
        try:
            await consult_hooks(ctx)
            check_guards_and_arguments(ctx, tool, self._args)
            if self._escalates(tool):
                is_program = tool.name == RUN_CODE
                await escalate(ctx, ctx.caller.session.program_policy(ctx.agent) if is_program else ctx.sandbox)
                check_guards_and_arguments(ctx, tool, self._args)  # The policy may have changed during the wait.
        except Exception as error:
            self._refuse(error)
        except asyncio.CancelledError:
            self.drop()

    def route(self, may_be_direct: bool) -> None:
        """Make a built-in tool's request, and settle who will answer the program."""
        tool = self.tool
        if self.outcome.error or not isinstance(tool, HostTool):
            return
        try:
            self._params = tool.prepare(self._args, self.ctx)
        except Exception as error:
            return self._refuse(error)
        if may_be_direct and self.program and tool.direct and not tool.attach:
            self.direct = not self.ctx.caller.agent.view().hooks("post", tool.name)

    async def run(self) -> None:
        ctx, tool, outcome = self.ctx, self.tool, self.outcome
        if outcome.error:
            return
        if ctx.cancelled:
            return self.drop()
        self._reviewable = not self.direct
        try:
            if isinstance(tool, Tool):
                outcome.accept(await call_user(ctx, tool.body, ctx.arguments, ctx))
            elif isinstance(tool, HostTool) and self.direct and self.program:
                owner, is_heard = ctx.caller.session.owner, bool(ctx.caller.listeners)
                copy = await self.program.run_on_host(
                    tool.op, self._params, policy=ctx.policy, owner=owner, copy=is_heard
                )
                outcome.value = tool.completed(copy) if is_heard else None
            elif isinstance(tool, HostTool):
                outcome.accept(await tool.run(self._params, ctx), parsed=True)
        except _FAILURES as error:
            outcome.fail(failure_from(error))

    def commit(self) -> Coroutine[Any, Any, None] | None:
        """Settle the call, or give what must be awaited for that."""
        ctx = self.ctx
        hooks = ctx.caller.agent.view().hooks("post", ctx.name) if self._reviewable else ()
        if hooks or self._is_too_long():
            return self._review(hooks)
        self._settle()
        return None

    def interrupt(self, reason: str) -> None:
        self.ctx.cancel()
        if self.ctx.stop is not None:
            self.ctx.stop.cancel(reason)
        elif self.task is not None and not self.direct:  # The end of the run stops a direct call, and says how it went.
            self.task.cancel()

    def drop(self) -> None:
        self.outcome.fail(_NOT_STARTED)

    def _escalates(self, tool: BaseTool) -> bool:
        return tool.escalates and ("sandbox_permissions" in self._args or "justification" in self._args)

    def _refuse(self, error: Exception) -> None:
        # Post-execute hooks hear of decisions, but not of a hook that broke.
        self._reviewable = isinstance(error, ToolError) and self.tool is not None
        self.outcome.fail(failure_from(error))

    def _is_too_long(self) -> bool:
        caller = self.ctx.caller
        if caller.parent or caller.session.one_shot or (self.tool and not self.tool.spills):
            return False
        return is_longer(text_of(self.outcome.content), caller.session.backend.config.max_inline_bytes)

    async def _review(self, hooks: Sequence[Callable[..., Any]]) -> None:
        outcome = self.outcome
        own_contexts = len(self.ctx.contexts)
        try:
            for hook in hooks:
                result = outcome.result()
                if outcome.apply(await resolved(hook(self.ctx, replace(result, value=copy_json(result.value))))):
                    del self.ctx.contexts[:own_contexts]
                    own_contexts = 0
        except _FAILURES as error:  # A result that has not passed every hook must not get out.
            self.ctx.contexts.clear()
            outcome.fail(failure_from(error))
        try:
            if self._is_too_long():
                text = await self.ctx.caller.session.shorten(text_of(outcome.content))
                outcome.content = (Text(text), *(block for block in outcome.content if not isinstance(block, Text)))
        finally:
            self._settle()

    def _settle(self) -> None:
        if self.ctx.caller.listeners:
            self.ctx.emit("tool/ptc-dispatch" if self.program else "tool/result", self.outcome.for_log())
