"""Login shells and their start-up files."""

import shlex

import pytest

import ptc_ssh
from tests.support.host import Host
from tests.support.logins import put, reach
from tests.support.main_job import main_job, said
from tests.support.waiting import eventually

NOISE = (b"\x1b[1;31mWelcome\x1b[0m \xff\xfe\x00\r\n" * 4200)[:100_000] + b"no final newline"
PROFILES = {
    "tcsh": (".login", "setenv FROM_PROFILE yes\n"),
    "fish": (".config/fish/config.fish", "status is-login; and set -x FROM_PROFILE yes\n"),
    "zsh": (".zprofile", "export FROM_PROFILE=yes\n"),
    "dash": (".profile", "export FROM_PROFILE=yes\n"),
}


@pytest.mark.root
@pytest.mark.parametrize("shell", PROFILES)
async def test_any_login_shell(shell):
    with Host(shell=shell) as host:
        workspace = put(host, "it's a dir!/file", "").parent
        put(host, *PROFILES[shell])
        async with reach(host, workspace=str(workspace)) as backend:
            await main_job(backend)
            assert await said(backend, "pwd; echo $FROM_PROFILE") == f"{workspace}\nyes"
            host.restart()  # rejoining goes through the shell too
            assert await said(backend, "echo again") == "again"


@pytest.mark.parametrize("transport", ["asyncssh", "openssh"])
async def test_noise_reaches_no_result(site, transport):
    put(site, "noise", NOISE)
    for name in (".bashrc", ".profile"):
        put(site, name, "cat ~/noise; cat ~/noise >&2; export NOISY=yes\n")
    async with reach(site, transport=transport) as backend:
        await main_job(backend)
        done = await backend.subprocess.run(["sh", "-c", "printf $NOISY"])
        assert (done.stdout.text, done.stderr.text) == ("yes", "")


async def test_late_noise_is_harmless(site):
    put(site, "noise", NOISE)
    late = "until [ -e ~/go ]; do sleep 0.02; done; cat ~/noise; cat ~/noise >&2; touch ~/spoke"
    put(site, ".bashrc", f"[ -e ~/go ] || {{ {late}; }} </dev/null &\n")
    async with reach(site) as backend:
        put(site, "go", "")
        await eventually((site.home / "spoke").exists)
        await main_job(backend)


@pytest.mark.parametrize("profile", ["exec dash", "sleep 60", "exit 3"])
async def test_a_profile_that_never_gets_to_the_command_gives_the_plain_environment(site, profile):
    put(site, ".profile", f"export EARLY=yes\n{profile}\n")
    async with reach(site, login_timeout_s=0.5) as backend:
        assert await said(backend, "echo ${EARLY-plain}") == "plain"
        assert "plain environment" in (await backend.link.call("helper.host.environment", {}))["warning"]


async def test_a_profile_that_is_cut_short_can_release_its_lock(site):
    put(
        site,
        ".profile",
        """(trap "" TERM; sleep 60) &\nbash -c 'trap "rm ~/lock" EXIT; : >~/lock; sleep 60 & wait'\n""",
    )
    async with reach(site):
        await eventually((site.home / "lock").exists)
    assert not (site.home / "lock").exists()


@pytest.mark.parametrize("name", [".bashrc", ".profile"])
async def test_a_start_up_file_that_asks_a_question(site, name):
    put(site, name, "echo 'Update now?'; read answer; export ANSWER=none$answer\n")
    async with reach(site) as backend:
        assert await said(backend, "echo $ANSWER") == "none"


@pytest.mark.parametrize(
    ("bashrc", "message"),
    [
        ("exec dash", "Another shell.*interactive"),
        ("echo 'Account suspended' >&2; exit 4", "status 4.*Account suspended"),
        ("cat >/dev/null", "did not answer.*reads input"),
    ],
)
async def test_a_start_up_file_that_stops_every_command_is_named(site, bashrc, message):
    put(site, ".bashrc", bashrc + "\n")
    with pytest.raises(ptc_ssh.BootstrapError, match=message):
        async with reach(site, connect_timeout_s=2):
            pass


async def test_the_profile_is_read_once_and_setup_covers_the_rest(site):
    folders = {name: put(site, f"{name}/{name}", "#!/bin/sh\n", 0o755).parent for name in ("early", "guarded", "gcc9")}
    module = f"module() {{ PATH={shlex.quote(str(site.home))}/$2:$PATH; }}"
    put(site, ".profile", f"PATH={folders['early']}:$PATH\n{module}\necho >>~/logins\n. ~/.bashrc\n")
    put(site, ".bashrc", f"case $- in *i*) ;; *) return;; esac\nPATH={folders['guarded']}:$PATH\n")
    which = "for tool in early guarded gcc9; do command -v $tool >/dev/null && echo $tool; done; true"

    async with reach(site) as backend:
        assert [await said(backend, which) for _ in range(2)] == ["early"] * 2
    assert (site.home / "logins").read_text() == "\n"
    async with reach(site, setup=f"module load gcc9 && PATH={folders['guarded']}:$PATH") as backend:
        assert (await said(backend, which)).split() == ["early", "guarded", "gcc9"]


async def test_nothing_runs_after_a_failed_setup(site):
    async with reach(site, setup="module load gcc9") as backend:
        with pytest.raises(ptc_ssh.OperationError, match=r"`setup`.*module: command not found"):
            await backend.subprocess.run(["true"])
