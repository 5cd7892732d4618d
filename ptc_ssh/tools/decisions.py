"""What hooks and approvers are given, and what they may answer."""

import enum
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ptc_ssh.config.models import SandboxMode
from ptc_ssh.tools.content import Rendering

if TYPE_CHECKING:
    from ptc_ssh.tools.context import ToolContext
    from ptc_ssh.tools.results import ToolResult


class Unchanged(enum.Enum):
    UNCHANGED = enum.auto()


@dataclass(frozen=True)
class Deny:
    """Fail the call with this reason: before it runs or, from a post-execute hook, in place of its result."""

    reason: str


@dataclass(frozen=True)
class Ask:
    """Run the call only if the approver agrees."""

    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Replace:
    """A new value, which is validated and rendered afresh, or new content for the model, or both."""

    value: Any = Unchanged.UNCHANGED
    content: Rendering | None = None


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest:
    call_id: str
    name: str
    arguments: dict[str, Any]
    reason: str
    agent: str
    sandbox: SandboxMode | None = None
    """The wider mode that the call asks for, if that is the question."""


Approver = Callable[[ApprovalRequest], Awaitable[bool] | bool]
PreExecuteHook = Callable[["ToolContext"], Awaitable[Deny | Ask | None] | Deny | Ask | None]
Guard = Callable[["ToolContext"], str | None]
PostExecuteHook = Callable[["ToolContext", "ToolResult"], Awaitable[Deny | Replace | None] | Deny | Replace | None]
