"""Work behind a launcher."""

import asyncio
import os
import shutil
import signal

import pytest

import ptc_ssh
from tests.support import leaks
from tests.support.account import throwaway_account
from tests.support.containers import engine
from tests.support.launchers import keeps_a_detached_job, survives_a_cut
from tests.support.logins import options, ptc, put, reach, sudo_rule
from tests.support.main_job import main_job, said
from tests.support.waiting import eventually

PLAIN = ["env", "LAUNCHED=it's $here"]


@pytest.fixture
def other(site):
    """A second account, which the first may become."""
    with throwaway_account() as account, sudo_rule(site, account.name):
        yield account
        assert not leaks.settle(lambda: leaks.processes_of(account))


def into(container):
    return [shutil.which(engine()[0]), *engine()[1:], "exec", "-i", "--user", "agent", container.name]


@pytest.mark.root
async def test_sudo(site, other):
    via = ["sudo", "-n", "-u", other.name]
    site.home.chmod(0o700)
    async with reach(site, via=via) as backend:
        assert await said(backend, "id -un; pwd") == f"{other.name}\n{other.home}/ptc-workspace"
        assert (await backend.subprocess.run(["touch", f"{other.home}/outside"])).exit_code == 1
        await main_job(backend)
    await survives_a_cut(site, via=via)
    await keeps_a_detached_job(site, via=via)


@pytest.mark.root
@pytest.mark.xdist_group("container")
async def test_exec_in_a_container(site, python_container):
    launcher = into(python_container)
    fields = {"via": ["sudo", "-n", *launcher], "workspace": "/workspace"}
    with sudo_rule(site, "root", " ".join([*launcher, "*"])):
        async with reach(site, **fields) as backend:
            assert await said(backend, "id -un; uname -n") == f"agent\n{python_container.name}"
            await main_job(backend)
        await survives_a_cut(site, **fields)
        await keeps_a_detached_job(site, **fields)


@pytest.mark.full
@pytest.mark.root
@pytest.mark.timeout(600)
async def test_provisioning_goes_behind_the_launcher(site, bare_container, tmp_path):
    launcher = into(bare_container)
    config = tmp_path / "config.toml"
    config.write_text(f"[backends.{site.alias}]\nvia = {['sudo', '-n', *launcher]}\n")
    with sudo_rule(site, "root", " ".join([*launcher, "*"])):
        chosen = [*options(site), "--config", config]
        assert "ptc-ssh provision python" in ptc("exec", *chosen, "--", "true").stderr
        assert "/home/agent/" in ptc("provision", "python", *chosen).stdout
        assert ptc("exec", *chosen, "--", "id", "-un").stdout == "agent\n"
    assert not (site.home / ".local/share").exists()


async def test_the_launcher_has_the_logins_path_and_its_words_stay_text(site):
    put(site, "bin/launch", '#!/bin/sh\n[ "$SITE_TOKEN" = t ] && exec "$@"\n', 0o755)
    put(site, ".profile", "export PATH=~/bin:$PATH SITE_TOKEN=t\n")
    async with reach(site, via=["launch", *PLAIN]) as backend:
        assert await said(backend, 'echo "$LAUNCHED" ${SITE_TOKEN-hidden}') == "it's $here hidden"
        await backend.fs.write_bytes("large", data := os.urandom(12_000_000))
        assert await backend.fs.read_bytes("large") == data


async def test_work_does_not_inherit_the_signals_that_a_launcher_ignores_or_blocks(site):
    report = ["grep", "-E", "SigIgn|SigBlk", "/proc/self/status"]
    async with reach(site, via=["env", "--ignore-signal=QUIT,TSTP", "--block-signal=USR1,CHLD"]) as backend:
        async with backend.subprocess.spawn_terminal(report) as terminal:
            on_a_terminal = b"".join([chunk async for chunk in terminal.output]).decode()
        for status in (on_a_terminal, (await backend.subprocess.run(report)).stdout.text):
            assert [int(line.split()[1], 16) & 0x7FFFFFFF for line in status.splitlines()] == [0, 0]


async def test_a_launcher_that_is_ended_fails_its_work_and_is_started_again(site):
    async with reach(site, via=PLAIN) as backend:
        running = asyncio.create_task(backend.subprocess.run(["sh", "-c", "touch started; sleep 60"]))
        await eventually((site.home / "ptc-workspace/started").exists)
        os.kill(backend.link.host.pid, signal.SIGKILL)
        with pytest.raises(ptc_ssh.LinkLostError, match="outcome is unknown"):
            await running
        assert await said(backend, "echo again") == "again"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"via": ["no-such-launcher"]}, "no-such-launcher: No such file"),
        ({"via": ["sh", "-c", "echo 'no such pod' >&2; exit 1"]}, "status 1.*no such pod"),
        ({"via": ["sh", "-c", 'exec "$@" </dev/null', "launcher"]}, "got no input.*passes on standard input"),
        ({"via": ["sh", "-c", "exec sleep 60"], "connect_timeout_s": 2}, "queue, raise `connect_timeout_s`"),
        ({"via": PLAIN, "via_python": "/nowhere"}, "`via_python`"),
    ],
    ids=["missing", "failing", "no stdin", "queued", "no first python"],
)
async def test_a_launcher_that_does_not_work_is_explained(site, fields, message):
    with pytest.raises(ptc_ssh.BootstrapError, match=message):
        async with reach(site, **fields):
            pass
