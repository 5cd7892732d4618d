"""Reading ssh_config on a machine with no `ssh`: asyncssh follows Host, Match and Include, and we keep the values."""

import getpass
import os
from dataclasses import replace
from typing import Any, cast

from asyncssh.config import ConfigParseError, SSHClientConfig

from ptc_ssh.errors import ConfigError
from ptc_ssh.transport.hop import Hop

_DEFAULT_FILES = ("~/.ssh/config", "/etc/ssh/ssh_config")
_REPEATABLE = ("identityfile", "certificatefile", "sendenv")
_LISTS = ("sendenv", "setenv")
_PROXIES = {"proxycommand", "proxyjump"}
_STEERING = ("host", "match", "include", "hostname", "user", "port", "tag")


def _keep(reader: _Reader, keyword: str, words: list[str]) -> None:
    values = words[:] if keyword in _LISTS else [" ".join(words)]
    words.clear()
    if keyword in _REPEATABLE:
        reader.values.setdefault(keyword, []).extend(values)
    elif keyword not in _PROXIES or not _PROXIES & reader.values.keys():
        reader.values.setdefault(keyword, values)


class _EveryKeyword(dict[str, Any]):
    def __missing__(self, keyword: str) -> Any:
        return keyword, _keep


class _Reader(SSHClientConfig):
    _handlers = _EveryKeyword({keyword: SSHClientConfig._handlers[keyword] for keyword in _STEERING})

    def __init__(self, last: _Reader | None, *arguments: Any) -> None:
        super().__init__(cast(SSHClientConfig, last), *arguments)
        self.values: dict[str, list[str]] = last.values if last else {}


def read_hop(host: str, user: str | None, port: int | None, ssh_config: str | None, jump: str | None) -> Hop:
    if ssh_config is None:
        files = [path for path in map(os.path.expanduser, _DEFAULT_FILES) if os.path.exists(path)]
    else:
        files = [] if ssh_config == "none" else [ssh_config]
    facts = (getpass.getuser(), user or (), host, port or (), (), ())
    try:
        reader = _Reader.load(None, files, False, False, False, *facts)
        if reader.has_match_final():
            reader = _Reader.load(reader, files, True, False, True, *facts)
    except OSError as error:
        raise ConfigError(f"Cannot read the ssh_config {error.filename}: {error.strerror}.") from None
    except (ConfigParseError, UnicodeDecodeError) as error:
        raise ConfigError(
            f"Cannot read {' or '.join(files)}: {error}. If `ssh` accepts the file, install `ssh` here."
        ) from None

    values = cast(_Reader, reader).values
    if any(keyword.startswith("\ufeff") for keyword in values):
        raise ConfigError(f"Cannot read {' or '.join(files)}. Save the file without a byte order mark.")
    values |= {name.lower(): [str(value)] for name in ("Hostname", "User", "Port") if (value := reader.get(name))}
    if jump:
        values |= {"proxyjump": [jump], "proxycommand": []}
    hop = Hop(host, values, os.path.expanduser("~"))
    for keyword in ("canonicalizehostname", "refuseconnection"):
        if hop.flag(keyword):
            raise ConfigError(f"The ssh_config of {host} sets {keyword}, which needs `ssh` to be installed here.")
    # `ssh -G` prints these expanded.
    expanded = {
        key: hop.paths(key) for key in ("userknownhostsfile", "identityagent", "revokedhostkeys") if hop.get(key)
    }
    return replace(hop, values=values | expanded)
