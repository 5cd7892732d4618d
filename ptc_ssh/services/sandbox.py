"""What the host says of the sandbox in which a piece of work ran."""

from dataclasses import dataclass, replace
from typing import Literal

from ptc_ssh.config.models import SandboxMode, SandboxPolicy
from ptc_ssh.errors import PtcError
from ptc_ssh.link.link import Link


@dataclass(frozen=True)
class SandboxFacts:
    """How a piece of work was confined. `backend` and `enforcement` are `None` when it was not."""

    mode: SandboxMode
    denied: bool = False
    """A guess, from the words with which the work failed."""
    enforcement: Literal["full", "partial"] | None = None
    backend: str | None = None
    gaps: tuple[str, ...] = ()
    advice: str | None = None
    """After a denial: the setting that would allow it."""


async def explained(facts: SandboxFacts, errors: str, link: Link, policy: SandboxPolicy | None) -> SandboxFacts:
    """For error output that the host has only relayed: ask it whether the sandbox was the cause."""
    if not (facts.backend and link.connected):
        return facts
    try:
        advice = await link.call("helper.host.denial", {"text": errors}, policy=policy)
    except PtcError, OSError:  # The work's own result matters more.
        return facts
    return replace(facts, denied=True, advice=advice[:1000]) if isinstance(advice, str) else facts
