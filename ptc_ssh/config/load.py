"""From a target, the environment, the config file and keywords to one `BackendConfig`."""

import os
from typing import Any

from ptc_ssh.config.file import config_path, read_config_file
from ptc_ssh.config.models import BackendConfig, SandboxPolicy
from ptc_ssh.config.targets import parse_target
from ptc_ssh.config.validate import validate
from ptc_ssh.errors import ConfigError


def resolve_config(
    target: str | BackendConfig | None = None, *, config_file: str | os.PathLike[str] | None = None, **fields: Any
) -> BackendConfig:
    """The settings for `target`, with `fields` on top. A field that is `None` is left as it was.

    Raises `ConfigError` for every failure.
    """
    overrides = {name: _plain(value) for name, value in fields.items() if value is not None}
    if isinstance(target, BackendConfig):
        values = target.model_dump(exclude_unset=True)
    elif target is None and ("host" in overrides or "kind" in overrides):
        values = {}
    elif target is None or isinstance(target, str):
        values = _look_up(target, config_file)
    else:
        raise ConfigError(f"A target is a string or a BackendConfig, not {type(target).__name__}.")

    for name in ("sandbox", "program_sandbox"):
        if isinstance(overrides.get(name), str) and isinstance(values.get(name), dict):
            overrides[name] = {**values[name], "mode": overrides[name]}
    config = validate(BackendConfig, values | overrides)
    if config.kind == "ssh" and config.host is None:
        raise ConfigError("An ssh backend needs `host`.")
    return config


def _look_up(target: str | None, config_file: str | os.PathLike[str] | None) -> dict[str, Any]:
    file = read_config_file(config_file)
    path, _ = config_path(config_file)
    if target is None:
        target = os.environ.get("PTC_SSH_BACKEND") or file.default
    if target is None:
        profiles = f" Its profiles are {', '.join(file.backends)}." if file.backends else ""
        raise ConfigError(
            "No backend was chosen. Name a target (-b HOST:DIR, or -b local), set PTC_SSH_BACKEND, "
            f"or set `default` in {path}.{profiles}"
        )

    name, _, workspace = target.partition(":")
    if target in file.backends:
        name, workspace = target, ""
    elif name not in file.backends or target.startswith("ssh://"):
        return parse_target(target)
    values = file.backends[name]
    if values.get("kind", "ssh") == "ssh":
        values.setdefault("host", name)
    return values | ({"workspace": workspace} if workspace else {})


def _plain(value: Any) -> Any:
    if isinstance(value, SandboxPolicy):
        return value.model_dump(exclude_unset=True)
    return os.fspath(value) if isinstance(value, os.PathLike) else value
