"""What a helper says about itself and its host when it starts."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict


class HostInfo(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    workspace: str
    home: str
    hostname: str
    platform: str
    machine: str
    python: str
    python_version: str
    pid: int
    state: str
    """The helper's private folder."""
    sandbox: dict[str, Any]
    sandbox_problem: str | None


@dataclass(frozen=True)
class ConnectionEvent:
    """`reconnecting` is followed by `resumed`, with nothing lost, or by `lost`, after which work starts afresh."""

    state: Literal["connected", "reconnecting", "resumed", "lost", "closed"]
    detail: str = ""
