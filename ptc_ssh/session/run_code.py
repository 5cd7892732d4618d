"""`run_code` as a model meets it: its definition, and what it says of a run."""

from collections.abc import Awaitable, Callable
from typing import Any

from ptc_ssh.config.models import BackendConfig
from ptc_ssh.runtime.types import Language, Omitted
from ptc_ssh.session.programs import CodeResult
from ptc_ssh.tools.content import default_rendering
from ptc_ssh.tools.context import ToolContext
from ptc_ssh.tools.escalation import denial_note, describe_sandbox
from ptc_ssh.tools.results import ToolError
from ptc_ssh.tools.schema import nonblank, number, record
from ptc_ssh.tools.tool import RUN_CODE, Tool

LANGUAGE_NAMES = {"python": "Python", "typescript": "TypeScript"}
CALL_SHAPES = {"python": "await tools.name(arg=...)", "typescript": "await tools.name({ arg: ... })"}

_RETRY_ADVICE = (
    "If the task needs this access, check what the program already did, since nothing is undone or replayed; then call "
    "run_code again with sandbox_permissions and a justification. The user is asked. A grant covers that one program, "
    "and not the tools that it calls."
)


def run_code_tool(language: Language, config: BackendConfig, run: Callable[..., Awaitable[CodeResult]]) -> Tool:
    name, limit = LANGUAGE_NAMES[language], config.max_timeout_ms

    async def body(args: dict[str, Any], ctx: ToolContext) -> dict[str, Any]:
        result = await run(ctx, args["code"], timeout_ms=args.get("timeoutMs", Omitted.OMITTED), sandbox=ctx.policy)
        if result.error:
            raise run_failure(result)
        return as_value(result)

    schema = record(
        {
            "code": nonblank(f"The body of an async {name} function."),
            "description": nonblank("What the program does, in 5 to 10 words. The user sees it as the title."),
        },
        {
            "timeoutMs": number(
                f"Deadline, waits for tools and approvals included. Default {min(config.timeout_ms, limit):.0f}, "
                f"at most {limit:.0f}.",
                exclusiveMinimum=0,
            )
        },
    )
    return Tool(
        name=RUN_CODE,
        description=(
            f"Run a {name} program on the host, in a fresh sandboxed process that starts in the workspace. Top-level "
            f"`await` and `return` work, and it calls tools as `{CALL_SHAPES[language]}`. Only what it prints or "
            "returns comes back, followed by any images from its calls. Nothing but files lasts between runs."
        ),
        input_schema={**schema, "additionalProperties": False},
        render=_render,
        escalates=True,
        body=body,
    )


def as_value(result: CodeResult) -> dict[str, Any]:
    return {"logs": result.logs, **({"result": result.value} if result.has_value else {}), "sandbox": _facts(result)}


def run_failure(result: CodeResult) -> ToolError:
    assert result.error is not None
    facts = _facts(result)
    parts = [
        f"The program failed ({result.error.kind}): {result.error.message.rstrip()}",
        "Output:\n" + "\n".join(result.logs) if result.logs else "",
        result.calls,
        f"Sandbox: {describe_sandbox({**facts, 'gaps': ()})}",
        denial_note(facts, _RETRY_ADVICE),
    ]
    return ToolError("\n\n".join(part for part in parts if part), "CODE_RUN_FAILED")


def _facts(result: CodeResult) -> dict[str, Any]:
    facts = {**vars(result.sandbox), "gaps": list(result.sandbox.gaps)}
    return {name: fact for name, fact in facts.items() if fact is not None}


def _render(args: dict[str, Any], value: dict[str, Any]) -> str:
    facts = value["sandbox"]
    output = ["\n".join(value["logs"]), default_rendering(value["result"]) if "result" in value else ""]
    parts = [
        "\n".join(filter(None, output)) or "(The program ran, and printed and returned nothing.)",
        f"[Sandbox: {describe_sandbox({**facts, 'gaps': ()})}]" if facts.get("enforcement") == "partial" else "",
        denial_note(facts, _RETRY_ADVICE),
    ]
    return "\n".join(filter(None, parts))
