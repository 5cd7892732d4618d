"""What the doctor found."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Status = Literal["ok", "warning", "failed"]


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    """Work can run in spite of a warning."""
    detail: str
    remedy: str | None = None
    """`None` if all is well, or if `detail` is an error's message, which names its own."""
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    backend: str
    connected: bool
    checks: list[Check]

    @property
    def ok(self) -> bool:
        return all(check.status != "failed" for check in self.checks)

    def to_json(self) -> dict[str, Any]:
        return {"version": 1, "backend": self.backend, "ok": self.ok, "checks": list(map(asdict, self.checks))}
