"""What one scope sees at one moment. Every decision about a call reads the current view."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ptc_ssh.tools.tool import RUN_CODE, BaseTool

Mode = Literal["both", "ptc", "native"]
Stage = Literal["pre", "guard", "post", "log"]


@dataclass(frozen=True, eq=False)
class Hook:
    stage: Stage
    function: Callable[..., Any]
    names: frozenset[str] | None


@dataclass(frozen=True, eq=False)
class View:
    """It never changes: a change to a scope makes a new one, for that scope and those below it."""

    parent: View | None
    tools: Mapping[str, BaseTool]
    mode: Mode
    all_hooks: tuple[Hook, ...]
    _derived: dict[object, Any] = field(default_factory=dict)

    def hooks(self, stage: Stage, name: str) -> Sequence[Callable[..., Any]]:
        """Outermost scope first, and within a scope in the order in which they were added."""
        if not self.all_hooks:
            return ()
        return [h.function for h in self.all_hooks if h.stage == stage and (h.names is None or name in h.names)]

    def offers(self, name: str) -> bool:
        """Whether a model may call it directly. The tool list, the prompt and the check all ask this."""
        if name == RUN_CODE:
            return self.mode != "native"
        return self.mode != "ptc" and name in self.tools

    def derive[T](self, key: object, compute: Callable[[], T]) -> T:
        """Work out something that depends on the view alone, once."""
        if key not in self._derived:
            self._derived[key] = compute()
        value: T = self._derived[key]
        return value
