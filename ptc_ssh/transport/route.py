"""From a backend's config to the hops that reach its host.

`ssh -G` reads ssh_config where it is installed, so that the files mean to us just what they mean to `ssh`.
"""

import os
import pwd
import shutil
from dataclasses import dataclass

from ptc_ssh.config.models import BackendConfig
from ptc_ssh.config.targets import parse_target
from ptc_ssh.config.validate import validate
from ptc_ssh.errors import ConfigError
from ptc_ssh.transport.hop import Hop
from ptc_ssh.transport.programs import printable, run_program

MAX_HOPS = 16


@dataclass(frozen=True)
class Destination:
    """What a person would type after `ssh`."""

    host: str
    user: str | None
    port: int | None
    ssh_config: str | None
    jump: str | None = None

    @classmethod
    def of(cls, config: BackendConfig, jump: str | None = None) -> Destination:
        if config.host is None:
            raise ConfigError("An ssh backend needs `host`.")
        path = config.ssh_config
        if path and path != "none":
            path = os.path.abspath(os.path.expanduser(path))  # a redial may come after a change of directory
        return cls(config.host, config.user, config.port, path, jump)

    def arguments(self) -> list[str]:
        options = {"-F": self.ssh_config, "-l": self.user, "-p": self.port, "-J": self.jump}
        return [*(word for flag, value in options.items() if value for word in (flag, str(value))), "--", self.host]


async def find_route(destination: Destination) -> list[Hop]:
    """The jump hosts in the order that they are dialled, then the host."""
    route = [await _read(destination)]
    while jumps := route[0].get("proxyjump"):
        if len(route) == MAX_HOPS:
            raise ConfigError(
                f"The jump hosts of {route[-1].name} form a loop. Give the first `ProxyJump none` in ssh_config."
            )
        earlier, _, last = route[0].expand(jumps).rpartition(",")
        fields = parse_target(last if last.startswith("ssh://") else f"ssh://{last}")
        config = validate(BackendConfig, fields | {"ssh_config": destination.ssh_config}, f"ProxyJump {jumps}")
        route.insert(0, await _read(Destination.of(config, earlier)))
    return route


async def _read(destination: Destination) -> Hop:
    ssh = shutil.which("ssh")
    if ssh is None:
        from ptc_ssh.transport.native.config_reader import read_hop

        return read_hop(destination.host, destination.user, destination.port, destination.ssh_config, destination.jump)

    status, output, errors = await run_program([ssh, "-G", "-T", *destination.arguments()])
    if status != 0:
        hint = " Save the file without a byte order mark." if rb"\357\273\277" in errors else ""
        raise ConfigError(f"ssh rejects the settings for {destination.host}: {printable(errors).rstrip('.')}.{hint}")
    values: dict[str, list[str]] = {}
    for line in os.fsdecode(output).split("\n"):
        keyword, _, value = line.partition(" ")
        values.setdefault(keyword, []).append(value)
    # ssh takes ~ from the account, whatever HOME says.
    return Hop(destination.host, values, pwd.getpwuid(os.getuid()).pw_dir)
