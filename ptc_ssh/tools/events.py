"""The record of what happened, for people and tracing. A model never sees it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

EventType = Literal[
    "tool/call", "tool/result", "tool/ptc-dispatch-start", "tool/ptc-dispatch", "approval/asked", "approval/decided"
]


@dataclass(frozen=True, slots=True)
class Event:
    """A call's first and last event share its `call_id`, and so bound one span."""

    type: EventType
    time: float
    """Seconds since the epoch."""
    session_id: str
    agent: str
    name: str
    call_id: str
    parent_id: str | None
    root_id: str
    data: dict[str, Any]


Listener = Callable[[Event], object]
LogHook = Callable[[Event], Event | None]
