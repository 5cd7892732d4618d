"""Each ssh_config goes to `ssh` and to us, and the verdicts agree."""

import subprocess

import pytest

from ptc_ssh.errors import ConfigError, ConnectError
from ptc_ssh.transport import no_prompts
from tests.support.channels import run, transport_to
from tests.support.ssh_cases import ACCEPTED, REFUSED

pytestmark = pytest.mark.once

CASES = ACCEPTED | REFUSED
HANDED_TO_OPENSSH = {"known_hosts_command", "another_key_in_a_revocation_list"}
# With no ssh to ask, these give an error that says to install it. A misspelt keyword cannot be told from a new one.
NEED_SSH_INSTALLED = {*HANDED_TO_OPENSSH, "latin_1_comment", "match_with_equals"}


async def our_verdict(lab, config, **fields):
    """The client that logged in, or the error."""
    try:
        async with transport_to(lab.alias, no_prompts, ssh_config=config, **fields) as transport:
            assert (await run(transport, "echo ok")).stdout == b"ok\n"
            return transport.client
    except (ConnectError, ConfigError) as error:
        return error


@pytest.mark.parametrize("name", CASES)
async def test_verdicts_agree(lab, name):
    command = ["ssh", "-oBatchMode=yes", "-F", lab.config(*CASES[name](lab)), lab.alias, "true"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True)
    assert done.returncode == (0 if name in ACCEPTED else 255), done.stderr

    verdict = await our_verdict(lab, lab.config(*CASES[name](lab)))
    if name in ACCEPTED:
        assert verdict == ("openssh" if name in HANDED_TO_OPENSSH else "asyncssh")
    else:
        assert isinstance(verdict, Exception)


@pytest.mark.full
@pytest.mark.parametrize("name", CASES)
async def test_the_openssh_transport_agrees(lab, name):
    verdict = await our_verdict(lab, lab.config(*CASES[name](lab)), transport="openssh")
    assert (verdict == "openssh") == (name in ACCEPTED), verdict


@pytest.mark.full
@pytest.mark.parametrize("name", [name for name in CASES if name != "misspelt_keyword"])
async def test_verdicts_hold_with_no_ssh_installed(lab, name):
    config = lab.config(*CASES[name](lab))
    lab.hide_ssh()
    verdict = await our_verdict(lab, config)
    if name in NEED_SSH_INSTALLED:
        assert "install `ssh`" in str(verdict).lower()
    else:
        assert (verdict == "asyncssh") == (name in ACCEPTED), verdict
