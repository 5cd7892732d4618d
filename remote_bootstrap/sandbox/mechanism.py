"""What a backend does for a sandbox. This base is the absence of one, for `danger-full-access`."""

from __future__ import annotations

from remote_bootstrap.processes.resident import Resident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from remote_bootstrap.processes.resident import Role
    from remote_bootstrap.sandbox.layout import Layout
    from remote_bootstrap.sandbox.rulesets import Ruleset

NO_FILTER_GAP = "commands can set each other's resource limits: there is no system call filter for this processor"


class Mechanism:
    name: str | None = None
    one_program_each = False
    """Whether programs can be kept apart only by giving each a resident of its own."""

    def start(self, role: Role, layout: Layout) -> Resident:
        """It, or `boot`, raises `Failure` if the backend does not work here, or cannot hold the policy."""
        return Resident(role)

    def refresh(self, resident: Resident, layout: Layout) -> bool:
        """Bring the resident's confinement up to `layout`, and say whether that was possible."""
        return True

    def rules_for_command(self, layout: Layout) -> Ruleset | None:
        return None

    def rules_for_program(self) -> Ruleset | None:
        return None

    def gaps(self, layout: Layout) -> list[str]:
        return []


def listing(paths: list[str]) -> str:
    return ", ".join(paths[:3]) + (f" and {len(paths) - 3} more" if len(paths) > 3 else "")
