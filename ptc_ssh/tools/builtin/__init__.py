"""The tools that work on the host. They hold no state, so every registry shares them."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module

from ptc_ssh.tools.tool import BaseTool

_FAMILIES = ("files", "search", "bash", "jobs", "terminals")


@cache
def builtin_tools() -> Mapping[str, BaseTool]:
    return {tool.name: tool for family in _FAMILIES for tool in import_module(f"{__name__}.{family}").TOOLS}
