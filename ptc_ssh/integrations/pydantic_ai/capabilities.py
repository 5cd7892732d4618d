"""The one line in an agent's set-up. Each takes what `ptc_ssh.connect` does, or a backend."""

from typing import Any, Literal

from pydantic_ai import AbstractToolset, RunContext
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, ToolSearch
from pydantic_ai.tools import AgentDepsT, ToolSelector
from pydantic_ai.workspaces import ReadOnlyWorkspace, Workspace, WorkspaceBackend, WorkspaceRef

from ptc_ssh.integrations.connection import Connection, Target
from ptc_ssh.integrations.pydantic_ai.toolset import RunCodeToolset
from ptc_ssh.integrations.pydantic_ai.workspace import PtcWorkspaceBackend, ref_of
from ptc_ssh.runtime.types import Language


class PtcWorkspace(AbstractCapability[AgentDepsT]):
    """Gives runs a workspace on the host. It declines a ref to any other, so a history cannot redirect it."""

    def __init__(self, target: Target = None, *, read_only: bool = False, **options: Any) -> None:
        self._connection = Connection(target, **options)
        self._read_only = read_only

    def get_workspace(self, ctx: RunContext[AgentDepsT], *, ref: WorkspaceRef | None) -> WorkspaceBackend | None:
        if ref not in (None, ref_of(self._connection)):
            return None
        backend = PtcWorkspaceBackend(self._connection, ref=ref)
        return ReadOnlyWorkspace(Workspace(backend)) if self._read_only else backend


class PtcCodeMode(AbstractCapability[AgentDepsT]):
    """Adds `run_code`, whose programs run on the host and call the agent's `tools`.

    In the `ptc` mode, the model can call those tools only from a program.
    """

    def __init__(
        self,
        target: Target = None,
        *,
        tools: ToolSelector[AgentDepsT] = "all",
        mode: Literal["both", "ptc"] = "both",
        language: Language = "python",
        **options: Any,
    ) -> None:
        if mode not in ("both", "ptc"):
            raise ValueError(f"mode must be 'both' or 'ptc', not {mode!r}")
        self._connection = Connection(target, **options)
        self._tools = tools
        self._exclusive = mode == "ptc"
        self._language = language

    def get_ordering(self) -> CapabilityOrdering:
        """Outermost, so that a program's calls pass through every wrapper that the model's do."""
        return CapabilityOrdering(position="outermost", wraps=[ToolSearch])

    @property
    def _moves_tools_behind_its_own(self) -> bool:
        """Otherwise pydantic-ai takes a tool that has left the model's list as withdrawn, and refuses its calls."""
        return self._exclusive

    def get_wrapper_toolset(self, toolset: AbstractToolset[AgentDepsT]) -> AbstractToolset[AgentDepsT]:
        return RunCodeToolset(toolset, self._connection, self._tools, self._exclusive, self._language)
