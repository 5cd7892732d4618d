"""The tools that the server offers, and the session that each belongs to."""

from collections.abc import Mapping
from typing import Any

from ptc_ssh.session.session import Session
from ptc_ssh.tools.host_tool import HostTool
from ptc_ssh.tools.schema import boolean, string
from ptc_ssh.tools.tool import RUN_CODE

_SEPARATOR = "__"
_RESUMING = {
    "resume": string("In place of code: the id of a program that was still running. Waits for it again."),
    "stop": boolean("With resume: end that program."),
}


class Catalog:
    """With several backends, what runs on a host is offered once for each, under its label. A local tool is not."""

    def __init__(self, sessions: Mapping[str, Session]) -> None:
        self._sessions = sessions
        self._first = next(iter(sessions.values()))

    @property
    def instructions(self) -> str:
        places = [f"{self._name(label, 'TOOL')}: {_place(session)}" for label, session in self._sessions.items()]
        if len(places) == 1:
            return f"These tools work on {_place(self._first)}, under a sandbox. Files and commands are that host's."
        return "\n".join(["These tools work on several hosts, under a sandbox. A prefix picks the host.", *places])

    def definitions(self) -> list[dict[str, Any]]:
        offered = []
        for label, session in self._sessions.items():
            for definition in session.tool_definitions("mcp"):
                name = definition["name"]
                if name == RUN_CODE:
                    _explain_programs(definition, session)
                if _is_on_host(session, name):
                    where = f"On {session.backend.name}: " if len(self._sessions) > 1 else ""
                    named = {"name": self._name(label, name), "description": where + definition["description"]}
                    offered.append(definition | named)
                elif session is self._first:
                    offered.append(definition)
        return offered

    def find(self, name: str) -> tuple[Session, str] | None:
        """`None` for a host's tool that names no host. The session itself answers for any other unknown name."""
        if len(self._sessions) == 1:
            return self._first, name
        label, _, tool = name.rpartition(_SEPARATOR)
        if label in self._sessions and _is_on_host(self._sessions[label], tool):
            return self._sessions[label], tool
        return None if _is_on_host(self._first, name) else (self._first, name)

    def spellings(self, name: str) -> list[str]:
        return [self._name(label, name) for label in self._sessions]

    def _name(self, label: str, tool: str) -> str:
        return f"{label}{_SEPARATOR}{tool}" if len(self._sessions) > 1 else tool


def _is_on_host(session: Session, name: str) -> bool:
    return name == RUN_CODE or isinstance(session.registry.tools.get(name), HostTool)


def _place(session: Session) -> str:
    workspace = session.backend.config.workspace
    return f"the host {session.backend.name}" + (f", in {workspace}" if workspace else "")


def _explain_programs(definition: dict[str, Any], session: Session) -> None:
    """The declarations go in the description, since a client need not show the model a server's instructions."""
    definition["description"] += f"\n\n{session.system_prompt()}"
    if session.patience_ms is not None:
        schema = definition["inputSchema"]
        schema["properties"] |= _RESUMING
        schema["required"].remove("code")
