"""Putting a question to the approver. Anything but a clear yes refuses the call."""

import asyncio
import inspect
import time

from ptc_ssh.config.models import SandboxMode, SandboxPolicy
from ptc_ssh.tools.context import ToolContext
from ptc_ssh.tools.decisions import ApprovalRequest, Approver
from ptc_ssh.tools.escalation import MODES
from ptc_ssh.tools.results import ToolError, logger
from ptc_ssh.tools.threads import resolved

_REFUSALS = {
    "rejected": "the user said no. Do not retry it or work around it; ask the user how to go on",
    "unavailable": "there is nobody to ask. Go on without it, or tell the user what is needed",
    "failed": "asking for it failed. Go on without it, or tell the user what is needed",
}


async def require_approval(ctx: ToolContext, reason: str, mode: SandboxMode | None = None) -> None:
    outcome = await _ask(ctx, reason, mode)
    if outcome != "allowed":
        why = f"the {mode} sandbox" if mode else reason
        code = (
            f"{'SANDBOX_ESCALATION' if mode else 'APPROVAL'}_{'REJECTED' if outcome == 'rejected' else 'UNAVAILABLE'}"
        )
        message = f"{ctx.name} did not run: it needs approval{f' ({why})' if why else ''}, and {_REFUSALS[outcome]}."
        raise ToolError(message, code)


async def escalate(ctx: ToolContext, current: SandboxPolicy) -> None:
    """Widen this one call's sandbox as its arguments ask. Asking for what it already has changes nothing."""
    arguments = ctx.arguments
    mode, justification = arguments.get("sandbox_permissions"), arguments.get("justification")
    if mode is None or justification is None:
        raise ToolError(
            "sandbox_permissions and justification go together: give both or neither.",
            "SANDBOX_ESCALATION_INVALID_ARGUMENT",
        )
    if MODES.index(mode) > MODES.index(current.mode):
        await require_approval(ctx, f"Run with the {mode} sandbox: {justification}", mode)
        ctx.policy = current.model_copy(update={"mode": mode})


async def _ask(ctx: ToolContext, reason: str, mode: SandboxMode | None) -> str:
    ctx.emit("approval/asked", {"reason": reason, "sandbox": mode})
    began, outcome = time.monotonic(), "cancelled"
    try:
        request = ApprovalRequest(
            call_id=ctx.call_id,
            name=ctx.name,
            arguments=ctx.arguments,
            reason=reason,
            agent=ctx.agent.name,
            sandbox=mode,
        )
        outcome = await _answer(ctx.caller.approver, request)
        return outcome
    finally:
        ctx.approval_s += time.monotonic() - began
        ctx.emit("approval/decided", {"outcome": outcome})


async def _answer(approver: Approver | None, request: ApprovalRequest) -> str:
    if approver is None:
        return "unavailable"
    try:
        # Unlike a tool's thread, this one is not awaited after a cancellation: a person may never answer.
        is_async = inspect.iscoroutinefunction(approver)
        answer = await resolved(approver(request) if is_async else await asyncio.to_thread(approver, request))
    except Exception:
        logger.exception("The approver raised, so the call is refused")
        return "failed"
    return "allowed" if answer is True else "rejected"
