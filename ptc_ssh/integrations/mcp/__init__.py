"""MCP in both directions: serving a session's tools, and mounting other servers' tools into a registry."""

from ptc_ssh.extras import needs_extra

with needs_extra("mcp"):
    from ptc_ssh.integrations.mcp.mounts import mount, mount_configured
    from ptc_ssh.integrations.mcp.server import serve_stdio

__all__ = ["mount", "mount_configured", "serve_stdio"]
