import json
import os
import signal
import subprocess
from contextlib import contextmanager
from subprocess import PIPE

import pytest

from tests.support.commands import STUBBORN_TREE, sh, sleepers

pytestmark = pytest.mark.once


@contextmanager
def start(cli, script, **streams):
    with subprocess.Popen(cli.argv("exec", "--", *sh(script)), env=cli.env, stdout=PIPE, **streams) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_exec_passes_on_streams_and_status(cli):
    data = os.urandom(3_000_000)
    argv = cli.argv("exec", "-C", "/usr", "-e", "A=b=c", "--", *sh("cat; echo $PWD $A >&2; exit 42"))
    done = subprocess.run(argv, env=cli.env, input=data, capture_output=True)
    assert (done.returncode, done.stderr) == (42, b"/usr b=c\n") and done.stdout == data


def test_exec_of_a_missing_program_is_127(cli):
    done = cli("exec", "--", "no-such-program")
    assert (done.returncode, done.stderr) == (127, "ptc-ssh: no-such-program: command not found\n")


def test_exec_names_the_setting_after_a_denial(cli):
    done = cli("exec", "--", *sh("touch ~/outside"))
    assert done.returncode == 1 and "sandbox.writable" in done.stderr


def test_ctrl_c_reaches_the_command_and_a_second_ends_its_tree(cli, mark):
    script = f"trap 'echo interrupted' INT\n{STUBBORN_TREE.format(mark=mark)}wait"
    with start(cli, script.replace("trap '' TERM", ""), stdin=PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == b"interrupted\n"
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert not sleepers(mark)


def test_a_closed_stdout_ends_the_command(cli):
    with start(cli, "yes", stdin=subprocess.DEVNULL, stderr=PIPE) as process:
        assert process.stdout.readline() == b"y\n"
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (141, b"")


async def test_jobs_are_listed_read_and_killed(cli, backend, mark):
    jobs = backend.subprocess.jobs
    finished = await jobs.start(sh("echo one\necho two; exit 3 # \x1b[2J"))
    running = await jobs.start(["sleep", mark])

    done = cli("jobs", "output", finished.id, "--offset", "4", "--follow")
    assert (done.returncode, done.stdout) == (3, "two\n")
    (line,) = (line for line in cli("jobs", "list").stdout.splitlines() if line.startswith(finished.id))
    assert "completed (exit code 3)" in line and r"echo one\necho two; exit 3 # \x1b[2J" in line
    assert cli("jobs", "kill", running.id).stdout == f"{running.id} killed (signal SIGTERM)\n"
    assert not sleepers(mark)
    assert {job["id"]: job["status"] for job in json.loads(cli("jobs", "list", "--json").stdout)}[
        running.id
    ] == "killed"
    missing = cli("jobs", "output", "job-00000000")
    assert missing.returncode == 1 and "jobs list" in missing.stderr
