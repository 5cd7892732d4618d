"""The tools for interactive shells."""

from typing import Any

from ptc_ssh.tools.builtin.bash import paragraphs, with_patience
from ptc_ssh.tools.escalation import SANDBOX_FACTS, denial_note
from ptc_ssh.tools.host_tool import HostTool, with_one_shot
from ptc_ssh.tools.schema import array, boolean, choice, integer, nonblank, nullable, number, record, string, union

_STATUS = record(
    {"kind": choice("running", "exited")},
    {"exitCode": nullable(integer()), "signal": nullable(string())},
    title="TerminalStatus",
)
_ID = {"sessionId": nonblank()}
_TERMINAL = {"sessionId": string(), "type": choice("shell"), "pid": integer(), "status": _STATUS}

_SENT = record(
    {
        "kind": choice("foreground"),
        "viewport": string("The output since the last send."),
        "waitReason": choice("stdin_read", "inferred_idle", "timeout", "session_exit"),
        "sessionStatus": _STATUS,
        "truncated": boolean(),
    },
    {"exitCode": integer("Of the last command, if the shell is back at its prompt."), "sandbox": SANDBOX_FACTS},
    title="TerminalOutput",
)

_STILL_RUNNING = "send empty text with submit false to wait for more, or use terminal_signal"
_REASONS = {
    "stdin_read": "[a program is waiting for input]",
    "inferred_idle": f"[quiet, and may still be running; {_STILL_RUNNING}]",
    "timeout": f"[still running; {_STILL_RUNNING}]",
}


def _state(status: dict[str, Any]) -> str:
    if status["kind"] == "running":
        return "running"
    return f"killed by {status['signal']}" if status["signal"] else f"exited with code {status['exitCode']}"


def _render_send(args: dict[str, Any], value: dict[str, Any]) -> str:
    if value["kind"] == "background":
        return f"Sent, as job {value['jobId']}. Use job_output to read or wait for it, and job_kill to interrupt it."
    if "exitCode" in value:
        ending = value["exitCode"] and f"[exit code {value['exitCode']}]"
    else:
        ending = _REASONS.get(value["waitReason"]) or f"[the shell {_state(value['sessionStatus'])}]"
    return paragraphs(
        value["truncated"] and "[earlier output is cut; terminal_read has more]",
        value["viewport"] or "(no output)",
        denial_note(value.get("sandbox"), "A terminal's sandbox cannot be widened; bash can ask for that."),
        ending,
    )


def _render_read(args: dict[str, Any], value: dict[str, Any]) -> str:
    older = value["totalLines"] - value["lineEnd"]
    return paragraphs(
        older and f"[{older:,} older lines; pass offset {value['lineEnd']}]",
        value["truncated"] and "[earlier output is cut]",
        value["text"] or "(no output)",
    )


def _render_list(args: dict[str, Any], terminals: list[dict[str, Any]]) -> str:
    lines = (" ".join(filter(None, (one["sessionId"], one.get("name"), _state(one["status"])))) for one in terminals)
    return "\n".join(lines) or "(no terminals)"


TOOLS = (
    HostTool(
        name="terminal_open",
        description=(
            "Open an interactive bash on the host. It keeps its directory, variables and running programs between "
            "sends. Use it for REPLs, debuggers and prompts; for anything else use bash."
        ),
        input_schema=record({}, {"type": choice("shell"), "name": nonblank(), "cwd": string()}),
        output_schema=record({**_TERMINAL, "motd": string("What the shell printed first.")}, {"name": string()}),
        op="terminals.tools.terminal_open",
        params=with_one_shot,
        render=lambda args, value: paragraphs(f"Opened terminal {value['sessionId']}.", value["motd"]),
        destructive=False,
    ),
    HostTool(
        name="terminal_send",
        description=(
            "Type into a terminal and get its output once it wants more input, has been quiet for 3 s, or the time "
            "runs out. What is running keeps running."
        ),
        input_schema=record(
            {**_ID, "text": string()},
            {
                "submit": boolean("Press Enter after the text. Default true."),
                "timeoutMs": number("Default 30000.", minimum=1),
                "run_in_background": boolean("Return a job id at once. The job ends when the terminal wants input."),
            },
        ),
        output_schema=union(_SENT, record({"kind": choice("background"), "jobId": string()}, title="SendStarted")),
        op="terminals.tools.terminal_send",
        params=with_patience,
        render=_render_send,
    ),
    HostTool(
        name="terminal_read",
        description="Read a terminal's scrollback, newest lines by default.",
        input_schema=record(
            _ID,
            {
                "offset": integer("How many of the newest lines to skip.", minimum=0),
                "count": integer("Lines to return. Default 500.", minimum=1),
            },
        ),
        output_schema=record(
            {
                "text": string(),
                "totalLines": integer(),
                "lineBegin": integer(),
                "lineEnd": integer("The offset of the next older page."),
                "truncated": boolean(),
            }
        ),
        op="terminals.tools.terminal_read",
        render=_render_read,
        parallel=True,
        read_only=True,
    ),
    HostTool(
        name="terminal_signal",
        description="Signal what is running in a terminal's foreground. SIGINT is Ctrl-C.",
        input_schema=record({**_ID, "signal": choice("SIGINT", "SIGTERM", "SIGKILL", "SIGTSTP", "SIGHUP")}),
        output_schema=record({"delivered": boolean(), "targetPgid": integer()}),
        op="terminals.tools.terminal_signal",
        render=lambda args, value: f"Sent {args['signal']} to process group {value['targetPgid']}.",
    ),
    HostTool(
        name="terminal_close",
        description="Close a terminal and end all that was started in it.",
        input_schema=record(_ID),
        output_schema=record({"sessionId": string(), "outcome": choice("closed", "already-closing")}),
        op="terminals.tools.terminal_close",
        render=lambda args, value: f"Terminal {value['sessionId']} is closed.",
    ),
    HostTool(
        name="terminal_list",
        description="List this session's terminals.",
        input_schema=record({}),
        output_schema=array(record(_TERMINAL, {"name": string()}, title="Terminal")),
        op="terminals.tools.terminal_list",
        render=_render_list,
        parallel=True,
        read_only=True,
    ),
)
