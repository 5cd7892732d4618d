"""A tool whose body is one operation of the helper. The built-in tools are all of this kind."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ptc_ssh.tools.content import Image, Output, blocks, default_rendering
from ptc_ssh.tools.context import ToolContext
from ptc_ssh.tools.escalation import ESCALATION_FIELDS
from ptc_ssh.tools.results import ToolError
from ptc_ssh.tools.schema import Schema
from ptc_ssh.tools.tool import BaseTool

_MAX_ATTACHMENT = 32 * 1024 * 1024


@dataclass(frozen=True, kw_only=True, eq=False)
class HostTool(BaseTool):
    """The operation gets the declared arguments as keywords and returns the tool's value."""

    op: str
    params: Callable[[dict[str, Any], ToolContext], dict[str, Any]] | None = None
    """Reshapes the arguments into the operation's parameters. It may raise `ToolError`."""
    complete: Callable[[Any], None] | None = None
    """Adds to the operation's value what need not travel. A program that is handed the value does so itself."""
    direct: bool = True
    """Whether the helper may hand the value straight to a program."""
    attach: Callable[[Any, bytes], Image] | None = None
    """Makes an image for the model from the value and the bytes that the operation wrote to port 1."""

    @cached_property
    def parameters(self) -> Schema:
        # Ignoring a misnamed argument, such as `cwd` for `workdir`, would do the wrong thing and report success.
        return {**super().parameters, "additionalProperties": False}

    @cached_property
    def _integers(self) -> frozenset[str]:
        fields = self.parameters["properties"]
        return frozenset(name for name, schema in fields.items() if schema.get("type") == "integer")

    async def run(self, params: dict[str, Any], ctx: ToolContext) -> Any:
        link, owner = ctx.backend.link, ctx.caller.session.owner
        if self.attach is None:
            return self.completed(await link.call(self.op, params, policy=ctx.policy, owner=owner))
        async with link.open(self.op, params, policy=ctx.policy, owner=owner) as call:
            data = bytearray()
            while chunk := await call.read(1):
                data += chunk
                if len(data) > _MAX_ATTACHMENT:
                    raise ToolError(f"the host sent over {_MAX_ATTACHMENT >> 20} MiB", "INVALID_TOOL_OUTPUT")
            value = await call.result()
        rendering = self.render(ctx.arguments, value) if self.render else default_rendering(value)
        return Output(value, (*blocks(rendering), self.attach(value, bytes(data))))

    def completed(self, value: Any) -> Any:
        if self.complete:
            try:
                self.complete(value)
            except LookupError, TypeError, AttributeError:
                raise ToolError(f"the host's result for {self.name} is malformed", "INVALID_TOOL_OUTPUT") from None
        return value

    def prepare(self, args: dict[str, Any], ctx: ToolContext) -> dict[str, Any]:
        # JSON Schema counts 2.0 and 1e30 as integers. Python does not, and the link carries 64 bits.
        params = {
            name: min(int(value), 2**53) if name in self._integers else value
            for name, value in args.items()
            if name not in ESCALATION_FIELDS
        }
        return self.params(params, ctx) if self.params else params


def with_one_shot(args: dict[str, Any], ctx: ToolContext) -> dict[str, Any]:
    """`params` for an operation that must know whether the session ends with this call."""
    return {**args, "one_shot": ctx.one_shot}
