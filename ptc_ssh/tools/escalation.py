"""Asking for a wider sandbox for one call, and what a model is told about the sandbox."""

from collections.abc import Mapping
from typing import Any, get_args

from ptc_ssh.config.models import SandboxMode
from ptc_ssh.tools.schema import Schema, array, boolean, choice, nonblank, record, string

MODES: tuple[SandboxMode, ...] = get_args(SandboxMode)
"""From the narrowest to the widest."""

ESCALATION_FIELDS: dict[str, Schema] = {
    "sandbox_permissions": choice(
        *MODES[1:], description="A wider sandbox for this call only. Needs approval: ask only after a denial."
    ),
    "justification": nonblank("With sandbox_permissions: one sentence telling the user why."),
}

SANDBOX_FACTS = record(
    {"mode": choice(*MODES), "denied": boolean()},
    {
        "enforcement": choice("full", "partial"),
        "backend": string(),
        "gaps": array(string()),
        "advice": string("After a denial: the setting that would allow it."),
    },
    title="Sandbox",
)

RETRY_ADVICE = (
    "If the task needs this access, call again with sandbox_permissions and a justification; "
    "the user is asked, and a grant covers that one call."
)


def describe_sandbox(facts: Mapping[str, Any]) -> str:
    """One line of a value's sandbox facts, such as `workspace-write, partial enforcement (gap; gap)`."""
    line = str(facts["mode"])
    if facts.get("enforcement"):
        line += f", {facts['enforcement']} enforcement"
    if facts.get("gaps"):
        line += f" ({'; '.join(facts['gaps'])})"
    return line


def denial_note(facts: Mapping[str, Any] | None, retry: str = RETRY_ADVICE) -> str:
    """What to tell a model whose work the sandbox refused. Empty if nothing was refused."""
    if not facts or not facts.get("denied"):
        return ""
    parts = [f"The {facts['mode']} sandbox denied an operation.", facts.get("advice"), retry]
    return f"[{' '.join(part for part in parts if part)}]"
