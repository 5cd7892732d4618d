"""A tool whose body is one operation of the helper. The built-in tools are all of this kind."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ptc_ssh.tools.content import Image
from ptc_ssh.tools.context import ToolContext
from ptc_ssh.tools.tool import BaseTool


@dataclass(frozen=True, kw_only=True, eq=False)
class HostTool(BaseTool):
    """The operation gets the declared arguments as keywords and returns the tool's final value."""

    op: str
    params: Callable[[dict[str, Any], ToolContext], dict[str, Any]] | None = None
    """Reshapes the arguments into the operation's parameters. It may raise `ToolError`."""
    direct: bool = True
    """Whether the helper may hand the value straight to a program."""
    attach: Callable[[Any, bytes], Image] | None = None
    """Makes an image for the model from the value and the bytes that the operation wrote to port 1."""


def with_one_shot(args: dict[str, Any], ctx: ToolContext) -> dict[str, Any]:
    """`params` for an operation that must know whether the session ends with this call."""
    return {**args, "one_shot": ctx.one_shot}
