"""For pydantic-ai agents: a workspace on the host, and a `run_code` tool whose programs call the agent's tools."""

from ptc_ssh.extras import needs_extra

with needs_extra("pydantic-ai"):
    from ptc_ssh.integrations.pydantic_ai.capabilities import PtcCodeMode, PtcWorkspace
    from ptc_ssh.integrations.pydantic_ai.workspace import PtcWorkspaceBackend

__all__ = ["PtcCodeMode", "PtcWorkspace", "PtcWorkspaceBackend"]
