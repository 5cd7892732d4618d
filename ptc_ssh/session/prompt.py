"""The system prompt. It rests on config alone, so it is the same before and after connecting."""

from ptc_ssh.runtime.types import Language
from ptc_ssh.session.run_code import CALL_SHAPES, LANGUAGE_NAMES
from ptc_ssh.tools.tool import RUN_CODE
from ptc_ssh.tools.view import View

_WHERE = (
    "You work on the host {host}. Files and commands are that host's, and relative paths start in its "
    "workspace{workspace}."
)
_ONLY_RUN_CODE = "run_code is the only tool that you can call directly. Call every other tool from inside a program."
_CHOICE = (
    "Call a tool directly for a single step. Use run_code to chain or loop over calls, or to cut a large result down "
    "before you read it."
)
_WRITES = "use the files there directly, as far as its sandbox allows."
_READS = "read the files there directly. It cannot write them itself: its sandbox is read-only."
_PROGRAMS = """\
## Writing programs for run_code

- `code` is the body of an async {language} function. {dialect}
- It runs on the host, so it can {access}
- Call a tool as `{shape}`, or `tools["odd-name"](...)`. Arguments and results are plain JSON values.
- A call that fails {raises} `ToolCallError`, with `toolName` and a message. Catch it to carry on.
- `{gather}` overlaps the calls that are safe to overlap. The rest run one at a time, in order.
- You see only what the program prints or returns, and images. Return JSON, and no more than you need.

{note}

```{fence}
{sdk}```"""
_WORDS = {
    "python": {
        "dialect": "`asyncio` is already imported.",
        "raises": "raises",
        "gather": "asyncio.gather",
        "note": 'Only `tools` and `ToolCallError` exist at run time. Other classes describe dicts: `result["key"]`.',
    },
    "typescript": {
        "dialect": 'Node only strips types, so use no enum or namespace. Import with `await import("node:fs")`.',
        "raises": "throws",
        "gather": "Promise.all",
        "note": "`tools` and `ToolCallError` already exist. Do not declare them again.",
    },
}


def system_prompt(view: View, language: Language, host: str, workspace: str | None, read_only: bool) -> str:
    from ptc_ssh.tools.sdk import sdk_text  # A command that only makes a call need not load it.

    parts = [_WHERE.format(host=host, workspace=f", {workspace}" if workspace else "")]
    if view.offers(RUN_CODE):
        parts.append(_CHOICE if any(map(view.offers, view.tools)) else _ONLY_RUN_CODE)
        parts.append(
            _PROGRAMS.format(
                language=LANGUAGE_NAMES[language],
                shape=CALL_SHAPES[language],
                access=_READS if read_only else _WRITES,
                fence=language,
                sdk=sdk_text(view, language),
                **_WORDS[language],
            )
        )
    return "\n\n".join(parts) + "\n"
