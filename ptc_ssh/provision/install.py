"""Provisioning one program: ask the host what it is, make the archive, send it."""

import asyncio
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ptc_ssh.config.models import BackendConfig
from ptc_ssh.provision import archives
from ptc_ssh.provision.catalogue import PROGRAMS, Progress
from ptc_ssh.provision.shell import Shell
from ptc_ssh.transport.base import Transport
from ptc_ssh.transport.programs import printable


@dataclass(frozen=True)
class Installed:
    path: str
    version: str | None
    """What the program says of itself. `None` if it was there already, and nothing was sent."""


async def install(
    transport: Transport,
    config: BackendConfig,
    name: str,
    *,
    archive: Path | None = None,
    sha256: str | None = None,
    force: bool = False,
    progress: Progress = lambda *_: None,
) -> Installed:
    """If this fails or is cancelled, the host keeps what it had."""
    executable, shell = PROGRAMS[name].executable, Shell(transport, name)
    await shell.open(force)
    try:
        _, prefix = await shell.expect("prefix", patience_s=config.connect_timeout_s)
        word, platform = await shell.expect("present", "platform")
        version = None
        if word == "platform":
            with tempfile.TemporaryFile() as packed:
                if archive is None:
                    from ptc_ssh.provision import conda

                    with tempfile.TemporaryDirectory(prefix="ptc-ssh-", ignore_cleanup_errors=True) as folder:
                        await conda.assemble(name, config.provision_channel, platform, prefix, Path(folder), progress)
                        progress("Packing", 0, None)
                        await asyncio.to_thread(archives.pack, Path(folder), packed)
                else:
                    progress("Packing", 0, None)
                    await asyncio.to_thread(archives.repack, archive, sha256, executable, packed)
                await shell.send(packed, await asyncio.to_thread(archives.sha256_of, packed), progress)
            progress("Unpacking", 0, None)
            version = printable((await shell.expect("installed"))[1])[:80]
        await shell.finish()
    finally:
        shell.close()
    return Installed(printable(f"{prefix}/bin/{executable}"), version)
