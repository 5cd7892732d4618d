"""How a call ends."""

import asyncio
import logging
from dataclasses import dataclass
from typing import Any

from ptc_ssh.errors import ClosedError, ConnectError, LinkLostError, OperationError
from ptc_ssh.tools.content import Block, encode_text, text_of

logger = logging.getLogger("ptc_ssh.tools")

_LINK_CODES = {ConnectError: "CONNECT_FAILED", LinkLostError: "LINK_LOST", ClosedError: "CLOSED"}


class ToolError(OperationError):
    """Raise it in a tool to fail the call with exactly this message."""

    def __init__(self, message: str, code: str = "TOOL_ERROR") -> None:
        super().__init__(code, message)


@dataclass(frozen=True, slots=True)
class ToolFailure:
    code: str
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolResult:
    """The outcome of one call. Show a model `blocks`, or `text` if it takes no images."""

    call_id: str
    name: str
    value: Any = None
    error: ToolFailure | None = None
    content: tuple[Block, ...] = ()
    """The rendering of the value or the error."""
    contexts: tuple[Block, ...] = ()
    """What the tool, the hooks and a program's calls added for the model."""

    @property
    def is_error(self) -> bool:
        return self.error is not None

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.content + self.contexts

    @property
    def text(self) -> str:
        return text_of(self.blocks)


def failure_from(error: BaseException) -> ToolFailure:
    """What a model or a program may know of an exception: never its traceback."""
    if isinstance(error, asyncio.CancelledError):
        return ToolFailure("ABORTED", "The call was cancelled while it ran, so it may have had effects.")
    if isinstance(error, OperationError):
        code, message = error.code, error.message
    elif isinstance(error, OSError) and isinstance(host_code := getattr(error, "code", None), str):
        code, message = host_code, f"{error.strerror}: {error.filename}" if error.filename else str(error.strerror)
    elif kind := next((kind for kind in _LINK_CODES if isinstance(error, kind)), None):
        code, message = _LINK_CODES[kind], str(error)
    else:
        logger.debug("A tool or a hook raised", exc_info=error)
        code, message = "TOOL_ERROR", f"{type(error).__name__}: {error}".removesuffix(": ")
    return ToolFailure(code, encode_text(message).decode())
