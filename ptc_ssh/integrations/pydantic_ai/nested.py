"""One program's calls of an agent's tools. They take pydantic-ai's own path: validation, hooks and approvals."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import AbstractToolset, BinaryContent, RunContext
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed
from pydantic_ai.messages import ToolCallPart, ToolReturn, is_multi_modal_content
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.tools import DeferredToolRequests, ToolApproved, ToolDenied
from pydantic_ai.toolsets import ToolsetTool
from pydantic_core import to_jsonable_python

from ptc_ssh.runtime.types import Cancellation
from ptc_ssh.session.session import Session
from ptc_ssh.sync.portal import await_on
from ptc_ssh.tools.content import Block, Image, Text
from ptc_ssh.tools.context import ToolContext
from ptc_ssh.tools.decisions import ApprovalRequest
from ptc_ssh.tools.registry import ToolRegistry
from ptc_ssh.tools.results import ToolError, ToolResult
from ptc_ssh.tools.tool import RUN_CODE, Tool


class NestedCalls[Deps]:
    """Make it in the agent's task. `run` belongs on the backend's loop, from which each call comes back."""

    def __init__(
        self,
        ctx: RunContext[Deps],
        toolset: AbstractToolset[Deps],
        tools: dict[str, ToolsetTool[Deps]],
    ) -> None:
        assert ctx.tool_manager is not None
        self.fatal: Exception | None = None
        """What a tool raised that ends the agent's run, as it would have from a direct call."""
        self._ctx = ctx
        self._outer = ctx.tool_manager
        self._manager = ToolManager(toolset=toolset, root_capability=self._outer.root_capability, ctx=ctx, tools=tools)
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._stop = Cancellation()
        self._pending = 0
        # No schemas: pydantic-ai validates, and it may coerce what a JSON Schema would refuse.
        self._registry = ToolRegistry(builtins=False)
        overlap = self._outer.get_parallel_execution_mode() != "sequential"
        for name, tool in tools.items():
            self._registry.add(Tool(name=name, parallel=overlap and not tool.tool_def.sequential, body=self._serve))

    async def run(self, session: Session, arguments: dict[str, Any]) -> ToolResult:
        return await session.call(
            RUN_CODE,
            arguments,
            call_id=self._ctx.tool_call_id,
            agent=self._registry,
            approver=self._approve,
            cancellation=self._stop,
        )

    async def _serve(self, arguments: dict[str, Any], call: ToolContext) -> Any:
        try:
            result = await self._as_agent(self._call, ToolCallPart(call.name, arguments, call.call_id))
        except (ModelRetry, ToolFailed) as error:
            raise ToolError(error.message) from None
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise ToolError(f"Bad arguments for {call.name}: {'; '.join(problems)}.", "INVALID_ARGS") from None
        except ApprovalRequired, CallDeferred:
            message = f"{call.name} did not run: it needs an answer that no HandleDeferredToolCalls capability gave."
            raise ToolError(message, "APPROVAL_UNAVAILABLE") from None
        except Exception as error:
            self.fatal = self.fatal or error
            self._stop.cancel("a tool's failure ended the agent's run")
            raise ToolError(f"{call.name} failed, which ends the run.") from None
        if isinstance(result, ToolDenied):
            raise ToolError(f"{call.name} did not run: {result.message}", "APPROVAL_REJECTED")
        if isinstance(result, ToolReturn):
            call.add_context(list(_blocks(result.content)))
            result = result.return_value
        return to_jsonable_python(_without_media(result, call), bytes_mode="base64")

    async def _call(self, part: ToolCallPart) -> Any:
        if self.fatal:
            raise self.fatal
        usage, limits = self._ctx.usage, self._ctx.usage_limits
        if limits:  # A call is counted once it has ended, and so is `run_code` itself.
            limits.check_before_tool_call(replace(usage, tool_calls=usage.tool_calls + self._pending + 2))
        self._pending += 1
        try:
            return await self._manager.handle_call(part, wrap_validation_errors=False)
        finally:
            self._pending -= 1

    async def _approve(self, request: ApprovalRequest) -> bool:
        """A wider sandbox is put to the agent's handler of deferred calls."""
        part = ToolCallPart(request.name, request.arguments, request.call_id)
        requests = DeferredToolRequests(approvals=[part], metadata={part.tool_call_id: {"reason": request.reason}})
        results = await self._as_agent(self._outer.resolve_deferred_tool_calls, requests)
        answer = results.approvals.get(part.tool_call_id) if results else None
        return answer is True or (isinstance(answer, ToolApproved) and answer.override_args is None)

    async def _as_agent[T](self, function: Callable[[Any], Coroutine[Any, Any, T]], argument: Any) -> T:
        async def work() -> T:
            return await asyncio.create_task(function(argument), context=self._context.copy())

        return await await_on(self._loop, work)


def _without_media(value: Any, call: ToolContext) -> Any:
    """An image goes to the model after the program. The program finds a note in its place."""
    if isinstance(value, list):
        return [_without_media(item, call) for item in value]
    if isinstance(value, BinaryContent) and value.is_image:
        call.add_context(list(_blocks([value])))
        return f"[{value.media_type}, which the model is shown]"
    return value


def _blocks(content: Any) -> Iterator[Block]:
    for item in [content] if isinstance(content, str) else content or ():
        if isinstance(item, BinaryContent) and item.is_image:
            yield Image(item.data, item.media_type)
        elif is_multi_modal_content(item):
            yield Text(f"[{item.kind} content, which cannot be shown from a program]")
        elif isinstance(text := getattr(item, "content", item), str):
            yield Text(text)
