"""For trying ptc-ssh, and testing code that uses it, without a host."""

from ptc_ssh.testing.server import LoopbackServer

__all__ = ["LoopbackServer"]
