"""Targets: the short way to name a backend."""

import re
from typing import Any
from urllib.parse import unquote, urlsplit

from ptc_ssh.errors import ConfigError

_SCP_STYLE = re.compile(
    r"(?:(?P<user>[^:/]+)@)?(?:\[(?P<address>[^\]/]+)\]|(?P<host>[^:/@\[\]]+))(?::(?P<dir>.*))?", re.S
)
_FORMS = "local, local:DIR, [user@]host[:DIR], ssh://[user@]host[:port][/DIR] or the name of a profile"


def parse_target(target: str) -> dict[str, Any]:
    """The config fields that `target` stands for."""
    if target.partition(":")[0] == "local":
        fields: dict[str, Any] = {"kind": "local", "workspace": target.partition(":")[2]}
    elif target.startswith("ssh://"):
        fields = _parse_url(target)
    elif (match := _SCP_STYLE.fullmatch(target)) and not (match["dir"] or "").startswith("//"):
        fields = {"user": match["user"], "host": match["address"] or match["host"], "workspace": match["dir"]}
    else:
        raise ConfigError(f"{target!r} is not a target. Use {_FORMS}.")
    return {name: value for name, value in fields.items() if value not in (None, "")}


def _parse_url(target: str) -> dict[str, Any]:
    try:
        url = urlsplit(target)
        port = url.port
    except ValueError as error:
        raise ConfigError(f"The target is not a valid ssh:// address: {error}.") from None
    if url.password is not None:
        raise ConfigError("A target cannot hold a password. Leave it out: you are asked for it when it is needed.")
    if not url.hostname:
        raise ConfigError(f"{target!r} names no host. Use {_FORMS}.")
    if "?" in target or "#" in target:
        raise ConfigError(f"In {target!r}, write ? as %3F and # as %23.")
    # urlsplit lowers the name, but Host patterns in ssh_config are case-sensitive.
    address = url.netloc.rpartition("@")[2]
    host = address[1:].partition("]")[0] if address.startswith("[") else address.partition(":")[0]
    path = unquote(url.path)
    workspace = path[1:] if path.startswith("/~") else path
    return {"user": unquote(url.username or ""), "host": host, "port": port, "workspace": workspace}
