"""Assembling conda-forge's build of a program on this machine, for another one. No package's scripts are run."""

import itertools
import os
import re
from pathlib import Path

from ptc_ssh.extras import needs_extra
from ptc_ssh.provision.catalogue import PROGRAMS, Progress, failure
from ptc_ssh.transport.programs import printable

with needs_extra("provision"):
    import rattler
    from rattler import exceptions
    from rattler.package import BuildString

_SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64", "ppc64le": "linux-ppc64le"}
_MAX_PREFIX = 255  # The room that conda-forge leaves for it in a binary.
_ARCHIVE = "Name a build for it with `ptc-ssh provision {} --archive FILE`."
_FAILURES = (
    exceptions.GatewayError,
    exceptions.InstallerError,
    exceptions.InvalidChannelError,
    exceptions.InvalidUrlError,
    exceptions.IoError,
)


async def assemble(name: str, channel: str, platform: str, prefix: str, folder: Path, progress: Progress) -> None:
    """Fill `folder` with what will run at `prefix`. `platform` is the host's system, machine and C library."""
    found = re.fullmatch(r"Linux (\w+) glibc (\d+\.\d+)\S*", platform)
    if not found or found[1] not in _SUBDIRS:
        raise failure(
            f"conda-forge's builds need Linux with glibc on {', '.join(_SUBDIRS)}, "
            f"and the host is {printable(platform)[:80]}. {_ARCHIVE.format(name)}"
        )
    if not (prefix.startswith("/") and prefix.isprintable() and len(os.fsencode(prefix)) < _MAX_PREFIX):
        raise failure(f"conda-forge's builds cannot be placed at {prefix[:300]!a}. {_ARCHIVE.format(name)}")
    subdir = rattler.Subdir(_SUBDIRS[found[1]])
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(package), rattler.Version(version), BuildString("0"))
        for package, version in (("__unix", "0"), ("__linux", "0"), ("__glibc", found[2]))
    ]
    try:
        progress("Choosing packages", 0, None)
        records = await rattler.solve(
            [channel], [PROGRAMS[name].spec], platforms=[subdir, "noarch"], virtual_packages=system
        )
        if unchecked := [record.file_name for record in records if not record.sha256]:
            raise failure(f"The channel {channel} gives no SHA-256 for {', '.join(unchecked)}.")
        # The methods left out do nothing by default, which mypy takes for abstract.
        downloads = _Downloads(progress, sum(record.size or 0 for record in records))  # type: ignore[abstract]
        await rattler.install(
            records,
            folder,
            platform=subdir,
            alternative_target_prefix=prefix,
            execute_link_scripts=False,
            reporter=downloads,
        )
    except exceptions.SolverError as error:
        raise failure(
            f"{channel} has no {name} for {platform} ({printable(str(error))}). {_ARCHIVE.format(name)}"
        ) from None
    except _FAILURES as error:
        raise failure(
            f"{name} could not be fetched from {channel} ({printable(str(error))}). "
            "Check this machine's network, set `provision_channel` to a mirror, or use --archive."
        ) from None


class _Downloads(rattler.InstallerReporter):
    def __init__(self, progress: Progress, total: int) -> None:
        self._progress = progress
        self._total = total
        self._numbers = itertools.count()
        self._sizes: dict[int, int] = {}

    def on_download_start(self, cache_entry: int) -> int:
        return next(self._numbers)

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._sizes[download_idx] = progress
        self._progress("Downloading", sum(self._sizes.values()), self._total)
