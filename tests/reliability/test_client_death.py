"""Helpers do not pile up, however the client ends."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from tests.support import leaks
from tests.support.commands import STUBBORN_TREE, sh, sleepers
from tests.support.network import full, helper_folders, take_down, work_of

pytestmark = pytest.mark.once


def wait_until(predicate):
    assert not leaks.settle(lambda: not predicate(), 30)


def leaves_nothing(host):
    wait_until(lambda: not work_of(host))
    assert not helper_folders(host)


@contextmanager
def started(argv, **options):
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as client:
        try:
            yield client
        finally:
            client.kill()


CLIENT = """
import asyncio, ptc_ssh
async def main():
    async with ptc_ssh.connect(**{fields!r}) as backend:
        await backend.subprocess.run(["touch", "connected"])
        if {command!r}:
            await backend.subprocess.run({command!r})
        await asyncio.Event().wait()
asyncio.run(main())
"""
PHASES = ["starting", "idle", "in a command"]


@pytest.mark.parametrize(
    ("route", "phase"),
    [
        *[("asyncssh", phase) for phase in ("starting", "in a command")],
        *full(("asyncssh", "idle"), *[(route, phase) for route in ("openssh", "via") for phase in PHASES]),
    ],
    indirect=["route"],
)
def test_a_killed_client_leaves_nothing_past_the_lease(backend_fields, route, host, workspace, mark, phase):
    fields = backend_fields | route | {"lease_s": 0.8, "busy_lease_s": 0.8, "grace_ms": 100}
    command = sh(STUBBORN_TREE.format(mark=mark)) if phase == "in a command" else None
    reached = {
        "starting": lambda: any(process.name().startswith("python") for process in work_of(host)),
        "idle": (workspace / "connected").exists,
        "in a command": lambda: len(sleepers(mark)) == 3,
    }
    with started([sys.executable, "-c", CLIENT.format(fields=fields, command=command)]):
        wait_until(reached[phase])
    leaves_nothing(host)


def arguments_for(command, mark):
    if command == "exec":
        return "exec", "--", "sleep", mark
    if command == "call":
        return "call", "bash", f'{{"command": "sleep {mark}"}}'
    return "run", "-c", f"await tools.bash(command='sleep {mark} & setsid sleep {mark}')"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("run", "SIGINT"),
        ("exec", "SIGTERM"),
        *full(("run", "SIGTERM"), ("run", "SIGHUP"), ("exec", "SIGINT"), ("call", "SIGINT"), ("call", "SIGTERM")),
    ],
)
def test_a_signal_to_the_command_cleans_up_without_the_lease(cli, host, mark, command, name):
    with started(cli.argv(*arguments_for(command, mark)), env=cli.env) as client:
        wait_until(lambda: sleepers(mark))
        client.send_signal(signal.Signals[name])
        assert (client.wait(), client.stderr.read()) == (128 + signal.Signals[name], "")
        assert not sleepers(mark)
    leaves_nothing(host)


@pytest.mark.full
@pytest.mark.parametrize("delay_s", [0, 0.02, 0.04, 0.08, 0.16])
def test_a_signal_while_the_helper_starts_cleans_up_too(cli, host, mark, delay_s):
    with started(cli.argv(*arguments_for("run", mark)), env=cli.env) as client:
        wait_until(lambda: work_of(host))
        time.sleep(delay_s)
        client.terminate()
        assert (client.wait(), client.stderr.read()) == (143, "")
    leaves_nothing(host)


@pytest.mark.full
@pytest.mark.parametrize(("command", "name"), [("run", "SIGINT"), ("call", "SIGINT"), ("exec", "SIGTERM")])
def test_a_signal_during_an_outage_ends_the_command(cli, host, relay, mark, command, name):
    with cli.config.open("a") as config:
        config.write("lease_s = 4\nbusy_lease_s = 4\n")
    first, *rest = arguments_for(command, mark)
    with started(cli.argv(first, "-F", relay.ssh_config(host), *rest), env=cli.env) as client:
        wait_until(lambda: sleepers(mark))
        logins = relay.connections
        take_down(relay)
        wait_until(lambda: relay.connections > logins)
        client.send_signal(signal.Signals[name])
        assert client.wait() == 128 + signal.Signals[name], client.stderr.read()
    leaves_nothing(host)
