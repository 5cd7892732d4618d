"""What a policy allows at each path. The file service consults it, and the backends turn it into mounts or rules."""

from __future__ import annotations

from remote_bootstrap.paths import ancestors

HIDDEN, READ, WRITE = range(3)
FULL_ACCESS = "danger-full-access"


class Layout:
    """Rules for real paths, of which the deepest wins."""

    def __init__(self, mode: str) -> None:
        self.mode = mode
        self.rules: dict[str, int] = {"/": WRITE if mode == FULL_ACCESS else READ}
        self.reasons: dict[str, str] = {}
        """Why a rule withholds access, and the setting that lifts it."""
        self.present: dict[str, bool] = {}
        """The paths with a rule that exist, and whether each is a folder."""
        self.hidden: list[str] = []
        self.exposed: list[str] = []
        """Guarded paths that a command could create or re-point, since there is nothing at them to mount over."""

    def copy(self) -> Layout:
        other = Layout(self.mode)
        for name, value in vars(self).items():
            setattr(other, name, value if name == "mode" else value.copy())
        return other

    def add(self, path: str, access: int, is_folder: bool | None, reason: str = "") -> None:
        """`is_folder` is `None` for a path that does not exist."""
        self.rules[path] = access
        self.reasons[path] = reason
        if is_folder is None:
            return
        self.present[path] = is_folder
        if access == HIDDEN:
            self.hidden.append(path)

    def restrict(self, path: str, access: int, is_folder: bool | None, reason: str) -> None:
        """Add a rule only where it takes something away."""
        if self.access(path) > access:
            self.add(path, access, is_folder, reason)

    def rule_for(self, path: str) -> str:
        while path not in self.rules:
            path = path[: path.rfind("/")] or "/"
        return path

    def access(self, path: str) -> int:
        return self.rules[self.rule_for(path)]

    def refusal(self, path: str, write: bool) -> str | None:
        rule = self.rule_for(path)
        if self.rules[rule] >= (WRITE if write else READ):
            return None
        return self.reasons.get(rule) or self.why_not_writable()

    def why_not_writable(self) -> str:
        if self.mode == "read-only":
            return "the sandbox is read-only; `sandbox.mode` sets that"
        return "the sandbox allows writes only in the workspace and /tmp; `sandbox.writable` adds other folders"

    def pins(self) -> set[str]:
        """Writable folders that lead to a rule, which moving them would shake off."""
        above = {folder for path in self.present if self.rules[path] < WRITE for folder in ancestors(path)}
        return {folder for folder in above - self.rules.keys() if self.access(folder) == WRITE}

    def inside_writable(self) -> list[str]:
        """The existing paths that are guarded although they lie under a writable root."""
        return [
            path
            for path in self.present
            if self.rules[path] < WRITE and any(self.rules.get(folder) == WRITE for folder in ancestors(path))
        ]
