"""`ptc-ssh config`: the settings that other commands would use, given the same options."""

import json
import re
from collections.abc import Iterator
from typing import Any

import click

from ptc_ssh.cli.common import BackendOptions, backend_options

_MASK = "***"
_SECRET_TABLES = ("env", "options")
_SECRET_NAME = r"(?:token|secret|passw|credential|key)[\w-]*"
_SECRET_IN_COMMAND = re.compile(
    rf"""({_SECRET_NAME}=|--[\w-]*{_SECRET_NAME}\s+)(?:"[^"]*"|'[^']*'|\S)+|(://)[^/\s]+(?=@)""", re.I
)


@click.command("config")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, unset values included.")
@backend_options
def command(options: BackendOptions, as_json: bool) -> None:
    """Show the effective settings of a backend as TOML, with secrets masked. It does not connect."""
    from ptc_ssh.config.file import config_path, read_config_file

    settings = _masked(options.config().model_dump(mode="json"))
    if as_json:
        click.echo(json.dumps(settings, indent=2, ensure_ascii=False))
        return
    path, _ = config_path(options.config_file)
    profiles = ", ".join(read_config_file(options.config_file).backends) or "none"
    click.echo(f"# Config file: {path}{'' if path.exists() else ' (absent)'}\n# Profiles: {profiles}")
    click.echo("\n".join(_toml_lines(settings)))


def _masked(settings: dict[str, Any]) -> dict[str, Any]:
    via = settings["via"]
    after_secret_flag = [False, *(bool(re.fullmatch(rf"--[\w-]*{_SECRET_NAME}", word, re.I)) for word in via)]
    return settings | {
        **{table: dict.fromkeys(settings[table], _MASK) for table in _SECRET_TABLES},
        "setup": settings["setup"] and _masked_command(settings["setup"]),
        "via": [_MASK if after_secret_flag[index] else _masked_command(word) for index, word in enumerate(via)],
    }


def _masked_command(text: str) -> str:
    return _SECRET_IN_COMMAND.sub(lambda match: (match[1] or match[2]) + _MASK, text)


def _toml_lines(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in table.items():
        key = prefix + (name if re.fullmatch(r"[\w-]+", name, re.A) else _toml(name))
        if isinstance(value, dict) and value:
            yield from _toml_lines(value, f"{key}.")
        elif value is not None:
            yield f"{key} = {_toml(value)}"


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
