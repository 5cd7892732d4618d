"""The toolset that puts `run_code` beside an agent's tools."""

from dataclasses import dataclass, replace
from typing import Any, Final

import anyio
from pydantic_ai import AbstractToolset, BinaryContent, RunContext, ToolDefinition, WrapperToolset
from pydantic_ai.exceptions import ToolFailed, UserError
from pydantic_ai.tools import AgentDepsT, ToolSelector, matches_tool_selector
from pydantic_ai.toolsets import ToolsetTool
from pydantic_core import SchemaValidator, core_schema

from ptc_ssh.config.models import SandboxPolicy
from ptc_ssh.integrations.connection import Connection
from ptc_ssh.integrations.pydantic_ai.nested import NestedCalls
from ptc_ssh.runtime.types import Language
from ptc_ssh.session.session import Session
from ptc_ssh.tools.content import Image
from ptc_ssh.tools.registry import ToolRegistry
from ptc_ssh.tools.tool import RUN_CODE, Tool

_ANY_ARGUMENTS = SchemaValidator(core_schema.dict_schema())  # The session checks them, and says what is wrong.
_CONCEALED: Final = ("private", "redacted")
_FOR_THE_MODEL = ("tool-search", "capability-load")


@dataclass(kw_only=True)
class _RunCode(ToolsetTool[AgentDepsT]):
    bound: dict[str, ToolsetTool[AgentDepsT]]


@dataclass
class RunCodeToolset(WrapperToolset[AgentDepsT]):
    """Each agent run has a session of its own, which keeps the files of long outputs until the run ends."""

    connection: Connection
    selector: ToolSelector[AgentDepsT]
    exclusive: bool
    language: Language
    session: Session | None = None

    async def for_run(self, ctx: RunContext[AgentDepsT]) -> AbstractToolset[AgentDepsT]:
        config = self.connection.config
        given = config.program_sandbox.model_dump(exclude_unset=True) if config.program_sandbox else {}
        mode = "read-only" if ctx.workspace.read_only else given.get("mode", config.sandbox.mode)
        policy = SandboxPolicy.model_validate({**given, "mode": mode})
        session = Session(self.connection.backend, language=self.language, program_sandbox=policy)
        return replace(self, wrapped=await self.wrapped.for_run(ctx), session=session)

    async def __aexit__(self, *args: Any) -> bool | None:
        try:
            return await super().__aexit__(*args)
        finally:
            if session := self.session:
                with anyio.CancelScope(shield=True):
                    await self.connection.run(lambda _: session.aclose())

    async def get_tools(self, ctx: RunContext[AgentDepsT]) -> dict[str, ToolsetTool[AgentDepsT]]:
        assert self.session is not None
        tools = await self.wrapped.get_tools(ctx)
        if RUN_CODE in tools:
            raise UserError(f"The agent has a tool named {RUN_CODE} already; rename it, or use one code mode only.")
        bound = {name: tool for name, tool in tools.items() if await self._is_bound(ctx, tool.tool_def)}
        direct = {name: tool for name, tool in tools.items() if not (self.exclusive and name in bound)}
        declared = _declarations([tool.tool_def for tool in bound.values()])
        declared.mode = "both" if direct else "ptc"
        own = self.session.run_code_tool
        visibilities = {tool.tool_def.ui_visibility for tool in bound.values()}
        definition = ToolDefinition(
            name=RUN_CODE,
            description=f"{own.description}\n\n{self.session.system_prompt(agent=declared)}",
            parameters_json_schema=own.parameters,
            metadata={"code_arg_name": "code", "code_arg_language": self.language},
            sequential=True,
            # A program can print what its tools return, so it is as private as the most private of them.
            ui_visibility=next((level for level in _CONCEALED if level in visibilities), None),
        )
        run_code = _RunCode(
            toolset=self, tool_def=definition, max_retries=1, args_validator=_ANY_ARGUMENTS, bound=bound
        )
        return {**direct, RUN_CODE: run_code}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[AgentDepsT], tool: ToolsetTool[AgentDepsT]
    ) -> Any:
        if not isinstance(tool, _RunCode):
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)
        session, nested = self.session, NestedCalls(ctx, self.wrapped, tool.bound)
        assert session is not None
        result = await self.connection.run(lambda _: nested.run(session, tool_args))
        if nested.fatal:
            raise nested.fatal
        if result.is_error:
            raise ToolFailed(result.text)
        images = [BinaryContent(b.data, media_type=b.media_type) for b in result.blocks if isinstance(b, Image)]
        return [result.text, *images] if images else result.text

    async def _is_bound(self, ctx: RunContext[AgentDepsT], tool: ToolDefinition) -> bool:
        """Left out: what speaks to the model itself, and text from others, which must not pass for our description."""
        model_facing = tool.annotations.model_facing if tool.annotations else None
        if model_facing or tool.tool_kind in _FOR_THE_MODEL or tool.unless_native:
            return False
        if tool.description_authority != "operator" or not ctx.is_tool_available(tool):
            return False
        return await matches_tool_selector(self.selector, ctx, tool)


def _declarations(definitions: list[ToolDefinition]) -> ToolRegistry:
    """A registry that is only shown. A tool whose schemas it cannot take is declared without types."""
    registry = ToolRegistry(builtins=False)
    for each in definitions:
        untyped = Tool(name=each.name, description=each.description or "", body=lambda *_: None)
        try:
            registry.add(replace(untyped, input_schema=each.parameters_json_schema, output_schema=each.return_schema))
        except ValueError:
            registry.add(untyped)
    return registry
