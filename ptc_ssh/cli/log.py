"""`ptc-ssh log`: an event log as a tree of calls."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, BinaryIO

import click

from ptc_ssh.cli.common import BackendOptions, backend_options
from ptc_ssh.cli.sessions import printable

if TYPE_CHECKING:
    from ptc_ssh.tools.events import Event

_DETAIL = 100


@dataclass(slots=True)
class _Call:
    """One line of the tree. It keeps no arguments or content, which are most of a log."""

    title: str
    began: float
    seconds: float | None = None
    failure: str = ""
    approvals: str = ""
    children: list["_Call"] = field(default_factory=list)

    def line(self) -> str:
        if self.seconds is None:
            return f"{self.title}  {click.style('no result recorded', fg='yellow')}{self.approvals}"
        took = f"{self.seconds * 1000:.1f} ms" if self.seconds < 1 else f"{self.seconds:.2f} s"
        outcome = click.style(self.failure, fg="red") if self.failure else click.style("ok", fg="green")
        return f"{self.title}  {click.style(took, dim=True)}  {outcome}{self.approvals}"


@click.command("log")
@click.argument("file", type=click.File("rb"))
@backend_options
def command(options: BackendOptions, file: BinaryIO) -> None:
    """Show an event log as a tree of calls, with their times and outcomes."""
    from ptc_ssh.errors import ConfigError
    from ptc_ssh.session.event_log import read_events

    try:
        sessions, damaged = _build(read_events(file))
    except ConfigError as error:
        raise click.BadParameter(str(error), param_hint="FILE") from None
    if damaged and not sessions:
        raise click.BadParameter("it is not an event log. Set event_log in the config to get one.", param_hint="FILE")
    for session_id, calls in sessions.items():
        began = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(calls[0].began))
        click.secho(f"session {printable(session_id)}  {began}", bold=True)
        click.echo("\n".join(_draw(calls, calls[0].began)))
    if damaged:
        click.echo(f"Skipped {len(damaged)} damaged line(s), the first at line {damaged[0]}.", err=True)
    elif not sessions:
        click.echo("The log is empty.", err=True)


def _build(events: Iterable["Event | int"]) -> tuple[dict[str, list[_Call]], list[int]]:
    sessions: dict[str, list[_Call]] = {}
    running: dict[tuple[str, str | None], _Call] = {}
    damaged = []
    for event in events:
        if isinstance(event, int):
            damaged.append(event)
            continue
        key = event.session_id, event.call_id
        if event.type in ("tool/call", "tool/ptc-dispatch-start"):
            parent = running.get((event.session_id, event.parent_id))
            running[key] = _Call(_title(event), event.time)
            (parent.children if parent else sessions.setdefault(event.session_id, [])).append(running[key])
        elif event.type == "approval/decided" and key in running:
            running[key].approvals += printable(f"  [approval: {event.data.get('outcome')}]")
        elif event.type in ("tool/result", "tool/ptc-dispatch") and key in running:
            call = running.pop(key)
            call.seconds = event.time - call.began
            if event.data.get("is_error"):
                message = _gist(str(event.data.get("content")).removeprefix("Error: "))
                call.failure = printable(f"{event.data.get('code')}: {message[:_DETAIL]}")
    return sessions, damaged


def _gist(message: str) -> str:
    """Its first line, with the exception in place of the heading of a traceback."""
    return re.sub(r"Traceback \(most recent call last\):\n(?: .*\n)*", "", message, count=1).partition("\n")[0]


def _title(event: "Event") -> str:
    from ptc_ssh.session.hints import hint_of

    hint = hint_of(event.name, event.data.get("arguments"))
    agent = "" if event.agent == "main" or event.parent_id else f"[{event.agent}] "
    return printable(f"{agent}{event.name} {hint}".rstrip())


def _draw(calls: list[_Call], origin: float, indent: str = "") -> Iterator[str]:
    for call in calls:
        branch, below = ("└─ ", "   ") if call is calls[-1] else ("├─ ", "│  ")
        yield f"{call.began - origin:9.3f}  {indent}{branch}{call.line()}"
        yield from _draw(call.children, origin, indent + below)
