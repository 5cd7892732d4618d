"""A call's value or failure, as the body leaves it and the hooks change it."""

from typing import Any

from ptc_ssh.tools.content import (
    Block,
    Image,
    Output,
    Text,
    blocks,
    default_rendering,
    encode_text,
    head_and_tail,
    is_longer,
    text_of,
)
from ptc_ssh.tools.context import ToolContext, copy_json
from ptc_ssh.tools.decisions import Deny, Replace, Unchanged
from ptc_ssh.tools.results import ToolFailure, ToolResult, failure_from
from ptc_ssh.tools.tool import BaseTool, Tool
from remote_bootstrap.lossless import NotLossless, snapshot


class Outcome:
    """Programs want only the value, so it is rendered when somebody first asks for `content`."""

    __slots__ = ("_content", "_ctx", "error", "tool", "value")

    def __init__(self, ctx: ToolContext) -> None:
        self.tool: BaseTool | None = None
        self.value: Any = None
        self.error: ToolFailure | None = None
        self._ctx = ctx
        self._content: tuple[Block, ...] | None = None

    @property
    def content(self) -> tuple[Block, ...]:
        if self._content is None:
            try:
                self._content = self._render()
            except Exception as error:
                self._reject(f"could not be rendered ({failure_from(error).message})")
                self._content = self._render()
        return self._content

    @content.setter
    def content(self, content: tuple[Block, ...]) -> None:
        self._content = content

    @property
    def has_image(self) -> bool:
        return self._content is not None and any(isinstance(block, Image) for block in self._content)

    def fail(self, failure: ToolFailure) -> None:
        self.value, self.error, self._content = None, failure, None

    def accept(self, returned: Any, *, parsed: bool = False) -> None:
        """Check what a body returned. What was `parsed` from JSON needs no copy."""
        tool = self.tool
        assert tool is not None
        self._content = None
        if isinstance(returned, Output):
            returned, self._content = returned.value, blocks(returned.content)
        try:
            self.value = returned if parsed else snapshot(returned, "result")
        except NotLossless as error:
            return self._reject(f"is not lossless JSON: {error}")
        if tool.output_checker and not tool.output_checker.accepts(self.value):
            return self._reject(f"does not match its output schema: {tool.output_checker.complaint(self.value)}")
        if tool.render and isinstance(tool, Tool):
            _ = self.content  # A user's rendering may hold an image, which must reach the model even from a program.

    def apply(self, decision: object) -> bool:
        """Take a post-execute hook's answer. True if it blocked the result."""
        if isinstance(decision, Deny):
            self.fail(ToolFailure("BLOCKED", f"The result of {self._ctx.name} was withheld: {decision.reason}"))
            return True
        if isinstance(decision, Replace):
            self._replace(decision)
        elif decision is not None:
            raise TypeError(f"a post-execute hook must return None, Replace or Deny, not {type(decision).__name__}")
        return False

    def result(self) -> ToolResult:
        ctx, content = self._ctx, self.content
        return ToolResult(
            call_id=ctx.call_id,
            name=ctx.name,
            value=self.value,
            error=self.error,
            content=content,
            contexts=tuple(ctx.contexts),
        )

    def for_log(self) -> dict[str, Any]:
        ctx, content = self._ctx, self.content
        limit = ctx.caller.session.backend.config.max_inline_bytes
        text = "\n".join(
            block.text if isinstance(block, Text) else f"[{block.media_type}, {len(block.data)} bytes]"
            for block in content
        )
        if is_longer(text, limit):
            text = head_and_tail(encode_text(text), limit)
        code = self.error.code if self.error else None
        return {"arguments": ctx.arguments, "is_error": code is not None, "code": code, "content": text}

    def _replace(self, decision: Replace) -> None:
        if decision.value is not Unchanged.UNCHANGED:
            if self.error:
                raise TypeError("a post-execute hook cannot give a failed call a value")
            self.accept(decision.value)
        if decision.content is not None:
            self._content = blocks(decision.content)
            if self.error:  # A program sees the message, so it must not keep what the hook took out.
                self.error = ToolFailure(self.error.code, text_of(self._content))

    def _render(self) -> tuple[Block, ...]:
        if self.error:
            return (Text(f"Error: {self.error.message}"),)
        if self.tool and self.tool.render:
            value = copy_json(self.value) if isinstance(self.tool, Tool) else self.value
            return blocks(self.tool.render(self._ctx.arguments, value))
        return (Text(default_rendering(self.value)),)

    def _reject(self, problem: str) -> None:
        self.fail(ToolFailure("INVALID_TOOL_OUTPUT", f"{self._ctx.name} ran, but its result {problem}."))
