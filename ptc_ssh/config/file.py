"""The config file: where it is and what it holds."""

import os
from pathlib import Path
from typing import Any

from pydantic import Field

from ptc_ssh.config.mcp_servers import McpServerConfig, ServerName
from ptc_ssh.config.models import BackendConfig, Settings
from ptc_ssh.config.validate import validate
from ptc_ssh.errors import ConfigError

FORMAT_VERSION = 1
_CLIENT_PATHS = ("ssh_config", "event_log")


class ConfigFile(Settings):
    version: int = FORMAT_VERSION
    default: str | None = None
    backends: dict[str, dict[str, Any]] = Field(default_factory=dict)
    mcp_servers: dict[ServerName, McpServerConfig] = Field(default_factory=dict)


def config_path(named: str | os.PathLike[str] | None = None) -> tuple[Path, bool]:
    """The file to read, and whether the user asked for it by name. The current directory is never searched."""
    if named := named or os.environ.get("PTC_SSH_CONFIG"):
        return Path(os.path.abspath(os.path.expanduser(named))), True
    folder = os.environ.get("XDG_CONFIG_HOME", "")
    return Path(folder if os.path.isabs(folder) else os.path.expanduser("~/.config"), "ptc-ssh", "config.toml"), False


def read_config_file(named: str | os.PathLike[str] | None = None) -> ConfigFile:
    path, required = config_path(named)
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        if not required and isinstance(error, FileNotFoundError | NotADirectoryError):
            return ConfigFile.model_construct()
        raise ConfigError(f"Cannot read the config file {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path} is not UTF-8 (line {line}). Save it as UTF-8.") from None

    import tomllib

    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise ConfigError(f"{path} has arrays or tables that are nested too deeply.") from None
    if values.get("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise ConfigError(
            f"{path} has format version {values['version']!r}, and this ptc-ssh reads version {FORMAT_VERSION}. "
            "Upgrade ptc-ssh, or correct `version`."
        )
    file = validate(ConfigFile, values, str(path))
    for name, profile in file.backends.items():
        validate(BackendConfig, profile, f"{path}, [backends.{name}]")
        _anchor_paths(profile, path.parent)
    for name, server in file.mcp_servers.items():
        file.mcp_servers[name] = _anchored(server, path.parent)
    return file


def _anchored(server: McpServerConfig, folder: Path) -> McpServerConfig:
    """It starts beside the file: in the current directory, a model could have left a module for it to import."""
    if server.command is None:
        return server
    command = str(folder / os.path.expanduser(server.command)) if "/" in server.command else server.command
    return server.model_copy(update={"command": command, "cwd": str(folder / os.path.expanduser(server.cwd or ""))})


def _anchor_paths(profile: dict[str, Any], folder: Path) -> None:
    """Make paths on this machine relative to the file, so that a profile means the same from any directory."""
    for key in (*_CLIENT_PATHS, "workspace") if profile.get("kind") == "local" else _CLIENT_PATHS:
        if isinstance(value := profile.get(key), str) and (key, value) != ("ssh_config", "none"):
            profile[key] = str(folder / os.path.expanduser(value))
