import asyncio
import os
import pty
import subprocess
import sys

import pytest

from ptc_ssh.errors import AuthenticationError, UnknownHostKeyError
from ptc_ssh.transport import no_prompts
from tests.support.asking_server import CODE, PASSWORD, asking_server
from tests.support.channels import run, run_on, transport_to
from tests.support.host import Host
from tests.support.lab import Lab, public
from tests.support.waiting import eventually

pytestmark = pytest.mark.once


class Person:
    def __init__(self, *answers, delay_s=0):
        self.asked = []
        self._answers = iter(answers)
        self._delay_s = delay_s

    async def __call__(self, prompt):
        self.asked.append(prompt)
        await asyncio.sleep(self._delay_s)
        return next(self._answers)

    @property
    def kinds(self):
        return [prompt.kind for prompt in self.asked]


async def test_a_mistyped_password_is_asked_for_again(lab, client):
    async with asking_server(lab, "password") as (port, _):
        person = Person("wrong", PASSWORD)
        config = lab.config(port, "KbdInteractiveAuthentication no")
        assert await run_on(lab.alias, prompt=person, ssh_config=config, transport=client) == "ok\n"
    assert person.kinds == ["password", "password"]


async def test_the_connect_timeout_waits_for_a_code(lab, client):
    async with asking_server(lab, "key and code") as (port, _):
        person = Person(CODE, delay_s=1.7)
        fields = {"ssh_config": lab.config(port), "transport": client, "connect_timeout_s": 1.5}
        assert await run_on(lab.alias, prompt=person, **fields) == "ok\n"
    [prompt] = person.asked
    assert (prompt.kind, prompt.host, prompt.echo) == ("challenge", lab.alias, False)
    assert prompt.text.endswith("Code: ") and "\x1b" not in prompt.text


async def test_a_declined_password_is_not_tried_empty(lab, client):
    async with asking_server(lab, "password") as (port, attempts):
        with pytest.raises(AuthenticationError, match="none was given"):
            await run_on(lab.alias, prompt=lambda _: None, ssh_config=lab.config(port), transport=client)
    assert attempts == []


async def test_passwords_need_a_person_and_a_trusted_host(lab):
    async with asking_server(lab, "password") as (port, attempts):
        with pytest.raises(AuthenticationError, match="at a terminal, or pass a `prompt`"):
            await run_on(lab.alias, prompt=no_prompts, ssh_config=lab.config(port))
        with pytest.raises(AuthenticationError, match="failed: ZeroDivisionError"):
            await run_on(lab.alias, prompt=lambda _: 1 / 0, ssh_config=lab.config(port))
        changed = lab.known(f"{lab.alias} {public(lab.key())}")
        for lines in (["BatchMode yes"], ["StrictHostKeyChecking no", changed]):
            with pytest.raises(AuthenticationError):
                await run_on(lab.alias, prompt=lambda _: PASSWORD, ssh_config=lab.config(port, *lines))
    assert attempts == []


async def test_only_a_key_that_the_host_takes_is_unlocked(lab, client):
    useless, wanted = lab.key(passphrase="other"), lab.key(passphrase="sesame", authorized=True)
    person = Person("wrong", "sesame")
    config = lab.config(f"IdentityFile {useless}", f"IdentityFile {wanted}")
    assert await run_on(lab.alias, prompt=person, ssh_config=config, transport=client) == "ok\n"
    assert person.kinds == ["passphrase", "passphrase"]
    assert all(str(wanted) in prompt.text for prompt in person.asked)


async def test_a_host_that_wants_two_keys(tmp_path, monkeypatch):
    with Host(sshd_config="AuthenticationMethods publickey,publickey") as host, Lab(host, tmp_path, monkeypatch) as lab:
        config = lab.config(f"IdentityFile {host.identity}", f"IdentityFile {lab.key(authorized=True)}")
        assert await run_on(lab.alias, ssh_config=config) == "ok\n"


async def test_offering_a_key_first_costs_no_other_way_in():
    settings = ["PubkeyAuthentication no", "PasswordAuthentication yes", "LogLevel DEBUG1"]
    for tries in (1, 6):
        with Host(sshd_config=[*settings, f"MaxAuthTries {tries}"]) as host:
            person = Person(None)
            with pytest.raises(AuthenticationError, match="none was given"):
                await run_on(host.alias, prompt=person, ssh_config=host.ssh_config)
            assert person.kinds == ["password"]
            if tries > 1:
                await eventually(lambda: "method none" in host.sshd.log.read_text())


async def test_an_unknown_host_key_is_put_to_the_person_once(lab, client):
    known = lab.file(before := "# no final newline" if client == "asyncssh" else "")
    config = lab.config("StrictHostKeyChecking ask", "HashKnownHosts yes", f"UserKnownHostsFile {known}")
    with pytest.raises(UnknownHostKeyError):
        await run_on(lab.alias, prompt=Person("no"), ssh_config=config, transport=client)
    assert known.read_text() == before

    person = Person("yes")
    async with transport_to(lab.alias, person, ssh_config=config, transport=client) as transport:
        await run(transport, "true")
        transport.drop()
        await run(transport, "true")
    assert person.kinds == ["host-key"] and "SHA256:" in person.asked[0].text
    assert lab.alias not in known.read_text()
    subprocess.run(["ssh-keygen", "-F", lab.alias, "-f", known], check=True, capture_output=True)


async def test_an_ssh_inside_a_proxy_command_asks_through_the_callback(lab):
    inner = lab.config(f"IdentityFile {lab.key(passphrase='sesame', authorized=True)}")
    person = Person("sesame")
    config = lab.config(f"ProxyCommand ssh -F {inner} -W %h:%p gate")
    assert await run_on(lab.alias, prompt=person, ssh_config=config) == "ok\n"
    assert person.kinds == ["passphrase"]


AT_A_TERMINAL = """
import asyncio, fcntl, sys, termios
from tests.support.channels import run_on
fcntl.ioctl(2, termios.TIOCSCTTY, 0)
print(asyncio.run(run_on(sys.argv[1], ssh_config=sys.argv[2])), sys.stdin.read())
"""


def test_the_terminal_is_asked_without_echo_and_stdio_is_left_alone(lab, request):
    config = lab.config(f"IdentityFile {lab.key(passphrase='sesame', authorized=True)}")
    ours, theirs = pty.openpty()
    lab.callback(os.close, ours)
    lab.callback(os.close, theirs)
    process = subprocess.Popen(
        [sys.executable, "-Wignore", "-c", AT_A_TERMINAL, lab.alias, config],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=theirs,
        cwd=request.config.rootpath,
        start_new_session=True,
    )
    assert b"Passphrase for the key" in os.read(ours, 4096)
    os.write(ours, b"sesame\n")
    assert process.communicate(b"for the program")[0] == b"ok\n for the program\n"
    assert os.read(ours, 4096) == b"\r\n"
