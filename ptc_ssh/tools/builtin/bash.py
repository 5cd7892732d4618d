"""The `bash` tool."""

from typing import Any

from ptc_ssh.tools.context import ToolContext
from ptc_ssh.tools.escalation import SANDBOX_FACTS, denial_note
from ptc_ssh.tools.host_tool import HostTool, with_one_shot
from ptc_ssh.tools.schema import boolean, choice, integer, nonblank, nullable, number, record, string, union

# With the head, two truncated streams stay under the size at which a result is cut again.
_SHOWN_TAIL = 16_000

_OUTPUT = record(
    {"text": string("The whole stream, or its tail if truncated."), "truncated": boolean(), "totalBytes": integer()},
    {
        "head": string("The start of a truncated stream."),
        "spillPath": string("A file with the first spillBytes of a truncated stream."),
        "spillBytes": integer(),
    },
    title="Output",
)

_FINISHED = record(
    {
        "kind": choice("foreground"),
        "exitCode": nullable(integer()),
        "signal": nullable(string()),
        "timedOut": boolean(),
        "aborted": boolean(),
        "timeoutMs": integer(),
        "stdout": _OUTPUT,
        "stderr": _OUTPUT,
        "sandbox": SANDBOX_FACTS,
    },
    title="BashFinished",
)

_STARTED = record(
    {"kind": choice("background"), "jobId": string()},
    {"stdout": _OUTPUT, "stderr": _OUTPUT, "warning": string()},
    title="BashStarted",
)


def with_patience(args: dict[str, Any], ctx: ToolContext) -> dict[str, Any]:
    """`params` for an operation that must answer before the model's client gives up."""
    return {**args, "patience_ms": ctx.patience_ms}


def paragraphs(*parts: str | None) -> str:
    return "\n".join(part.removesuffix("\n") for part in parts if part)


def _show(stream: dict[str, Any]) -> str:
    if not stream["truncated"]:
        return str(stream["text"])
    total, kept = stream["totalBytes"], stream.get("spillBytes", 0)
    if not kept:
        where = "the rest was not kept"
    else:
        where = f"{'all of it is' if kept == total else f'the first {kept:,} bytes are'} in {stream['spillPath']}"
    return paragraphs(stream["head"], f"[... cut from {total:,} bytes; {where} ...]", stream["text"][-_SHOWN_TAIL:])


def _streams(value: dict[str, Any]) -> str:
    errors = _show(value["stderr"])
    return paragraphs(_show(value["stdout"]), errors and f"[stderr]\n{errors}")


def _render(args: dict[str, Any], value: dict[str, Any]) -> str:
    if value["kind"] == "foreground":
        return paragraphs(
            _streams(value) or "(no output)",
            denial_note(value["sandbox"]),
            value["timedOut"] and f"[timed out after {value['timeoutMs']} ms; for longer work use run_in_background]",
            value["signal"] and f"[killed by {value['signal']}]",
            value["exitCode"] and f"[exit code {value['exitCode']}]",
        )
    advice = "Use job_output to read or wait for it, and job_kill to end it."
    if "stdout" in value:
        return paragraphs(_streams(value), f"[Still running, now as job {value['jobId']}. {advice}]")
    return paragraphs(
        f"Started job {value['jobId']}. {advice}", value.get("warning") and f"Warning: {value['warning']}"
    )


TOOLS = (
    HostTool(
        name="bash",
        description=(
            "Run a command with bash on the host. Each call is a fresh shell with no stdin: `cd` and variables do not "
            "carry over. A non-zero exit, a timeout or a sandbox denial is a result, not an error, so check exitCode. "
            "Long output is cut to its head and tail, with the path of a file that you can search."
        ),
        input_schema=record(
            {"command": nonblank()},
            {
                "description": string("A few words for the user on what the command does."),
                "timeoutMs": number("Ends the command and all that it started. A job has none unless set.", minimum=1),
                "workdir": string("Relative to the workspace, which is the default."),
                "run_in_background": boolean("Return a job id at once. The job ends with this session."),
                "detach": boolean("Like run_in_background, but the job outlives the session and the connection."),
            },
        ),
        output_schema=union(_FINISHED, _STARTED),
        op="processes.bash.bash",
        params=lambda args, ctx: with_patience(with_one_shot(args, ctx), ctx),
        render=_render,
        escalates=True,
    ),
)
