"""Sending programs to a host. test_containers.py does it for the interpreters that conda-forge builds."""

import asyncio
import hashlib
import io
import os
import pty
import shutil
import subprocess
import sys
import tarfile
from contextlib import suppress

import pytest

import ptc_ssh
from ptc_ssh.provision import conda
from ptc_ssh.provision.install import install
from tests.support.host import Host
from tests.support.logins import options, ptc, put, reach, restrict_path
from tests.support.main_job import main_job
from tests.support.relay import Relay
from tests.support.waiting import eventually

BASE = ".local/share/ptc-ssh"


def archive(path, files):
    with tarfile.open(path, f"w:{path.suffix[1:].replace('tar', '')}") as packed:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.mode, entry.size = 0o777, len(content)
            packed.addfile(entry, io.BytesIO(content))
    return path


def program(version):
    return f"#!/bin/sh\necho {version}\n".encode()


def installed(site):
    return sorted(str(path.relative_to(site.home / BASE)) for path in (site.home / BASE).glob("**/*") if path.is_file())


async def send(site, path=None, fields=None, **how):
    link = reach(site, **fields or {}).link
    try:
        return await install(link.transport, link.config, "ripgrep", archive=path, **how)
    finally:
        await link.aclose()


async def test_an_archive_gives_a_host_its_python(site, tmp_path):
    restrict_path(site)
    put(site, ".bashrc", (site.home / ".bashrc").read_text() + "printf 'Update now? '; read answer\n")
    path = archive(tmp_path / "it's python.tar.xz", {"cpython/bin/python3": b'#!/bin/sh\nexec /usr/bin/python3 "$@"\n'})
    command = ["provision", "python", "--archive", path, *options(site)]
    done = ptc(*command, "--sha256", hashlib.sha256(path.read_bytes()).hexdigest().upper())
    assert done.stdout.startswith(
        f"Installed python on {site.alias} at {site.home}/{BASE}/python/bin/python3 (Python 3"
    )
    assert (site.home / BASE / "python/bin/python3").stat().st_mode & 0o777 == 0o755
    async with reach(site) as backend:
        await main_job(backend)


async def test_it_is_sent_once_and_replaced_only_by_what_runs(site, tmp_path):
    first = archive(tmp_path / "first.tar", {"rg-1/rg": program("one"), "rg-1/old": b""})
    second = archive(tmp_path / "second.tar.gz", {"rg": program("two"), "large": os.urandom(10_000_000)})
    broken = archive(tmp_path / "broken.tar", {"rg": b"#!/bin/sh\necho 'needs glibc 9' >&2; exit 1\n"})
    assert {done.version for done in await asyncio.gather(send(site, first), send(site, first))} - {None} == {"one"}
    assert (await send(site, second)).version is None
    with pytest.raises(ptc_ssh.OperationError, match="does not run there: needs glibc 9"):
        await send(site, broken, force=True)
    await eventually(lambda: installed(site) == ["ripgrep/bin/old", "ripgrep/bin/rg"])
    assert (await send(site, second, force=True)).version == "two"
    assert installed(site) == ["ripgrep/bin/large", "ripgrep/bin/rg"]


@pytest.mark.parametrize(
    ("files", "how", "message"),
    [
        ({"rg": program(1)}, {"sha256": "0" * 64}, "has the SHA-256"),
        ({"bin/grep": program(1)}, {}, "no program called rg"),
        ({"rg": program(1), "../outside": b""}, {}, "outside the folder"),
        (None, {}, "not a whole tar archive"),
    ],
)
async def test_a_bad_archive_is_not_sent(site, tmp_path, files, how, message):
    path = tmp_path / "given.tar"
    archive(path, files) if files else path.write_text("<html>Not found</html>")
    with pytest.raises(ptc_ssh.OperationError, match=message):
        await send(site, path, **how)
    await eventually(lambda: not (site.home / BASE).exists())


async def test_a_cut_half_way_leaves_nothing(site, tmp_path):
    path = archive(tmp_path / "large.tar", {"rg": program(1), "large": os.urandom(12_000_000)})
    with Relay(site.port) as relay, pytest.raises(ptc_ssh.LinkLostError, match="Try again"):
        fields = {"ssh_config": relay.ssh_config(site)}
        await send(site, path, fields, progress=lambda step, done, _: step == "Sending" and done and relay.cut())
    await eventually(lambda: not (site.home / BASE).exists())


@pytest.mark.root
async def test_what_the_host_lacks_is_named(site):
    restrict_path(site, without=["tar"])
    with pytest.raises(ptc_ssh.OperationError, match="tar is not installed"):
        await send(site)
    (site.home / "only/tar").symlink_to(shutil.which("tar"))
    site.home.chmod(0o555)
    with pytest.raises(ptc_ssh.OperationError, match="Permission denied"):
        await send(site)


async def test_a_channel_that_is_not_there_names_the_setting(site, tmp_path):
    with pytest.raises(ptc_ssh.OperationError, match="provision_channel"):
        await send(site, fields={"provision_channel": (tmp_path / "absent").as_uri()})


@pytest.mark.parametrize("platform", ["Darwin arm64 ", "Linux x86_64 ", "Linux riscv64 glibc 2.36"])
async def test_a_platform_with_no_build_is_told_to_name_an_archive(tmp_path, platform):
    with pytest.raises(ptc_ssh.OperationError, match="--archive"):
        await conda.assemble("python", "conda-forge", platform, "/prefix", tmp_path, print)


async def test_the_setting_fetches_ripgrep_for_the_first_search(site):
    restrict_path(site, python3="/usr/bin/python3", bwrap=shutil.which("bwrap"))
    put(site, "ptc-workspace/a.txt", "needle\n")
    async with reach(site, provision=True) as backend, ptc_ssh.Session(backend) as session:
        assert not (site.home / BASE).exists()
        assert "a.txt" in (await session.call("grep", {"pattern": "needle"})).text
    assert subprocess.check_output([site.home / BASE / "ripgrep/bin/rg", "--version"]).startswith(b"ripgrep")


@pytest.mark.full
async def test_the_setting_fetches_bubblewrap_and_work_runs_in_it(site):
    restrict_path(site, python3="/usr/bin/python3")
    async with reach(site, provision=True) as backend:
        assert backend.sandbox.backend == "bubblewrap"
        await main_job(backend)


@pytest.mark.full
@pytest.mark.root
@pytest.mark.parametrize("shell", ["tcsh", "fish", "zsh", "dash"])
async def test_under_any_login_shell(tmp_path, shell):
    with Host(shell=shell) as host:
        path = archive(tmp_path / "rg.tar", {"rg": program("one")})
        assert (await send(host, path, {"transport": "openssh"})).version == "one"


@pytest.mark.full
def test_a_terminal_is_shown_progress(site):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "ptc_ssh.cli", "provision", "ripgrep", *options(site)]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while data := terminal.read(65536):
                shown += data
    assert process.returncode == 0 and b"Sending" in shown and b"Installed ripgrep" in shown
