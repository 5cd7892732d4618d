"""`ptc-ssh doctor`: say whether work can run on a backend, and what to do if it cannot."""

from typing import TYPE_CHECKING

import click

from ptc_ssh.cli.common import BackendOptions, backend_options, run_async
from ptc_ssh.cli.sessions import printable

if TYPE_CHECKING:
    from ptc_ssh.doctor.report import Check

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}
_STATUS_WIDTH, _NAME_WIDTH = 9, 13


@click.command("doctor")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@backend_options
def command(options: BackendOptions, as_json: bool) -> None:
    """Check the connection, the interpreters and the sandbox.

    The status is 0 when work can run, even with warnings; 255 when there is no connection; and otherwise 1.
    """
    run_async(_doctor(options, as_json))


async def _doctor(options: BackendOptions, as_json: bool) -> int:
    import json

    from ptc_ssh.doctor.checks import examine

    backend = options.connect()
    try:
        report = await examine(backend)
    finally:
        await backend.aclose()
    if as_json:
        click.echo(json.dumps(report.to_json(), indent=2))
    else:
        for check in report.checks:
            click.echo(_show(check))
        click.echo(f"\nWork {'can' if report.ok else 'cannot'} run on {report.backend}.")
    return 0 if report.ok else 1 if report.connected else 255


def _show(check: "Check") -> str:
    lines = [*check.detail.split("\n"), *([f"-> {check.remedy}"] if check.remedy else [])]
    head = click.style(check.status.ljust(_STATUS_WIDTH), fg=_COLOURS[check.status]) + check.name.ljust(_NAME_WIDTH)
    return head + ("\n" + " " * (_STATUS_WIDTH + _NAME_WIDTH)).join(map(printable, lines))
