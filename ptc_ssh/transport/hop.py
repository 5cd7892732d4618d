"""One machine on the way to a host, with its ssh_config settings."""

import getpass
import hashlib
import os
import re
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ptc_ssh.errors import ConfigError


@dataclass(frozen=True)
class Hop:
    """`values` is what `ssh -G` prints: each keyword in lower case, with the values of its lines."""

    name: str
    values: Mapping[str, Sequence[str]]
    home: str

    def get(self, keyword: str, default: str = "") -> str:
        """The first value. `none` counts as empty."""
        value = next(iter(self.values.get(keyword, ())), default)
        return "" if value.lower() == "none" else value

    def flag(self, keyword: str, default: bool = False) -> bool:
        return self.get(keyword, "yes" if default else "no").lower() not in ("no", "false", "off", "")

    @property
    def hostname(self) -> str:
        return self.get("hostname", self.name)

    @property
    def port(self) -> int:
        return int(self.get("port", "22"))

    @property
    def user(self) -> str:
        return self.get("user") or getpass.getuser()

    def paths(self, keyword: str, default: Sequence[str] = ()) -> list[str]:
        """The files of a keyword that takes one a line, and that `ssh -G` leaves unexpanded."""
        patterns = [value for value in self.values.get(keyword, default) if value.lower() != "none"]
        return [self.expand(self.expand_home(pattern), variables=True) for pattern in patterns]

    def expand_home(self, path: str) -> str:
        return self.home + path[1:] if path == "~" or path.startswith("~/") else os.path.expanduser(path)

    def expand(self, text: str, *, variables: bool = False) -> str:
        """Fill in the `%` tokens of ssh_config and, on request, `${NAME}`."""

        def fill(match: re.Match[str]) -> str:
            if match[2] is not None and not variables:
                return match[0]
            try:
                return os.environ[match[2]] if match[1] is None else self._tokens()[match[1]]
            except KeyError:
                raise ConfigError(f"The ssh_config of {self.name} uses {match[0]}, which has no value.") from None

        return re.sub(r"%(.?)|\$\{(\w+)\}", fill, text)

    def _tokens(self) -> dict[str, str]:
        local = socket.gethostname()
        identity = f"{local}{self.hostname}{self.port}{self.user}"
        return {
            "%": "%",
            "C": hashlib.sha1(os.fsencode(identity), usedforsecurity=False).hexdigest(),
            "d": self.home,
            "h": self.hostname,
            "i": str(os.getuid()),
            "j": self.get("proxyjump"),
            "k": self.get("hostkeyalias") or self.name,
            "L": local.partition(".")[0],
            "l": local,
            "n": self.name,
            "p": str(self.port),
            "r": self.user,
            "u": getpass.getuser(),
        }
