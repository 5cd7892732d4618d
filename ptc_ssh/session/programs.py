"""Runs a program with an agent's tools bound, and chooses its sandbox."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn

from ptc_ssh.backend import Backend
from ptc_ssh.config.models import SandboxPolicy
from ptc_ssh.runtime.policy import narrowed
from ptc_ssh.runtime.types import Binding, ErrorClass, Language, RunRequest, RunResult
from ptc_ssh.session.dispatch import ToolDispatcher
from ptc_ssh.tools.content import Block
from ptc_ssh.tools.context import ToolContext
from ptc_ssh.tools.host_tool import HostTool
from ptc_ssh.tools.view import View

_ERROR_CLASS = ErrorClass("ToolCallError", "toolName")
_WRITING_TOOLS = ("bash", "write", "edit")


@dataclass(frozen=True, kw_only=True)
class CodeResult(RunResult):
    contexts: tuple[Block, ...] = ()
    """The images and notes that the program's calls added for the model."""
    calls: str = ""
    """After a failure: which calls the program had made, in words."""


def program_policy(tools: SandboxPolicy, configured: SandboxPolicy | None, view: View) -> SandboxPolicy:
    """The tools' policy, narrowed by `program_sandbox`. An agent with no tool that writes cannot write by code."""
    policy = narrowed(tools, configured)
    mode_is_chosen = configured is not None and "mode" in configured.model_fields_set
    if mode_is_chosen or any(isinstance(view.tools.get(name), HostTool) for name in _WRITING_TOOLS):
        return policy
    return policy.model_copy(update={"mode": "read-only"})


async def run_program(backend: Backend, language: Language, ctx: ToolContext, request: RunRequest) -> CodeResult:
    """Run `request` as the body of the call `ctx`, which from here on is cancelled through `ctx.stop`."""
    await backend.link.start()
    ctx.stop = request.cancellation
    dispatcher, view = ToolDispatcher(ctx), ctx.agent.view()
    names = view.derive("names", lambda: dict.fromkeys(view.tools, _dispatched))
    runtime = backend.runtime(language)
    bindings = [Binding("tools", names, _ERROR_CLASS, dispatcher)]
    spec = runtime.resolve(replace(request, bindings=bindings, on_log=ctx.caller.on_log))
    result = await runtime.run(spec)
    error = result.error
    if error and error.kind == "timeout" and dispatcher.approval_s >= 0.05:
        error = replace(error, message=f"{error.message} ({dispatcher.approval_s:.1f} s went on waiting for approval.)")
    return CodeResult(
        logs=result.logs,
        value=result.value,
        has_value=result.has_value,
        error=error,
        sandbox=result.sandbox,
        contexts=tuple(ctx.contexts),
        calls=dispatcher.describe_calls() if error else "",
    )


def _dispatched(_: Any) -> NoReturn:
    raise AssertionError("the dispatcher serves every tool")
