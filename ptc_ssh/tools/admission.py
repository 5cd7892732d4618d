"""Whether a call may run. Each refusal is a `ToolError`."""

import inspect
from typing import Any

from ptc_ssh.tools.approval import require_approval
from ptc_ssh.tools.context import ToolContext
from ptc_ssh.tools.decisions import Ask, Deny
from ptc_ssh.tools.results import ToolError
from ptc_ssh.tools.threads import resolved
from ptc_ssh.tools.tool import RUN_CODE, BaseTool


def find_tool(ctx: ToolContext) -> BaseTool | None:
    caller = ctx.caller
    view = caller.agent.view()
    if caller.parent is not None:
        return view.tools.get(ctx.name)
    if not view.offers(ctx.name):
        return None
    return caller.session.run_code_tool if ctx.name == RUN_CODE else view.tools[ctx.name]


def unknown_tool(ctx: ToolContext) -> ToolError:
    from difflib import get_close_matches

    view, name = ctx.agent.view(), ctx.name[:200]
    if ctx.caller.parent is None and name in view.tools:
        message = f"{name} cannot be called directly. Call run_code, and call {name} through `tools` in the program."
    else:
        usable = [
            known for known in (*view.tools, RUN_CODE) if known != name and (ctx.caller.parent or view.offers(known))
        ]
        nearest = get_close_matches(name, usable, n=1)
        message = f"There is no tool named {name!r}." + (f" Did you mean {nearest[0]!r}?" if nearest else "")
    return ToolError(message, "UNKNOWN_TOOL")


async def consult_hooks(ctx: ToolContext) -> None:
    questions = []
    for hook in ctx.agent.view().hooks("pre", ctx.name):
        decision = await resolved(hook(ctx))
        if isinstance(decision, Deny):
            raise _denial(ctx, decision.reason)
        if isinstance(decision, Ask):
            questions.append(decision.reason)
        elif decision is not None:
            raise TypeError(f"a pre-execute hook must return None, Deny or Ask, not {type(decision).__name__}")
    if questions:
        await require_approval(ctx, "; ".join(filter(None, questions)))


def check_guards_and_arguments(ctx: ToolContext, tool: BaseTool, args: Any) -> None:
    if find_tool(ctx) is not tool:
        raise ToolError(f"{ctx.name} was withdrawn before the call could run.", "UNKNOWN_TOOL")
    for guard in ctx.caller.agent.view().hooks("guard", ctx.name):
        reason = guard(ctx)
        if isinstance(reason, str):
            raise _denial(ctx, reason)
        if reason is not None:
            if inspect.iscoroutine(reason):
                reason.close()
            raise TypeError(f"a guard must be a plain function that returns None or a str, not {type(reason).__name__}")
    if not tool.input_checker.accepts(args):
        raise ToolError(f"Bad arguments for {ctx.name}: {tool.input_checker.complaint(args)}.", "INVALID_ARGS")


def _denial(ctx: ToolContext, reason: str) -> ToolError:
    return ToolError(f"{ctx.name} was denied: {reason}", "DENIED")
