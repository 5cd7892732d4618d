"""The images of docker/."""

import json
import subprocess

import pytest
import yaml

import ptc_ssh
from tests.support.containers import LIMITS, container, engine
from tests.support.logins import ptc
from tests.support.main_job import main_job, said


@pytest.mark.xdist_group("container")
async def test_the_main_job_runs_confined_in_a_container(python_container):
    async with ptc_ssh.connect(**python_container.fields) as backend:
        assert await said(backend, "id -un; uname -n") == f"agent\n{python_container.name}"
        await main_job(backend)
        assert (await backend.subprocess.run(["touch", "/home/agent/outside"])).exit_code == 1


def test_no_key_or_password_is_in_an_image():
    look = "find /etc/ssh /home /root -name '*key*'; cut -d: -f2 /etc/shadow | tr -d '*!\\n'"
    run = [*engine(), "run", "--rm", "--network", "none", *LIMITS, "--entrypoint", "sh"]
    assert subprocess.check_output([*run, "localhost/ptc-ssh-test-python", "-c", look]) == b""


def test_compose_publishes_only_on_loopback_where_the_ssh_config_looks(request):
    folder = request.config.rootpath / "docker"
    services = yaml.safe_load((folder / "compose.yaml").read_text())["services"]
    assert set(services) == {"python", "bare", "jump"}
    for name, service in services.items():
        lines = subprocess.check_output(["ssh", "-G", "-T", "-F", folder / "ssh_config", f"ptc-{name}"], text=True)
        settings = dict(line.split(" ", 1) for line in lines.splitlines())
        assert (service["ports"], service["build"]["target"]) == ([f"127.0.0.1:{settings['port']}:22"], name)


@pytest.mark.full
@pytest.mark.parametrize("transport", ["asyncssh", "openssh"])
async def test_through_the_jump_host(tmp_path, transport):
    with container("jump", tmp_path) as jump, container("python", tmp_path, f"ProxyJump {jump.name}") as inner:
        async with ptc_ssh.connect(**inner.fields, transport=transport) as backend:
            await main_job(backend)
            assert backend.link.host.hostname == inner.name
        assert "Accepted publickey" in jump.log()
        with pytest.raises(ptc_ssh.ConnectError):
            async with ptc_ssh.connect(**jump.fields, transport=transport):
                pass


@pytest.mark.full
@pytest.mark.timeout(600)
async def test_a_host_with_no_python_runs_both_languages_after_provisioning(bare_container):
    assert ptc("doctor", *bare_container.options).returncode == 255
    done = ptc("provision", "python", "node", "ripgrep", "bubblewrap", *bare_container.options)
    assert done.returncode == 0, done.stderr

    checks = {
        check["name"]: check for check in json.loads(ptc("doctor", "--json", *bare_container.options).stdout)["checks"]
    }
    for name in ("python", "node", "ripgrep"):
        assert checks[name]["facts"]["path"].startswith(f"/home/agent/.local/share/ptc-ssh/{name}/")
    async with ptc_ssh.connect(**bare_container.fields) as backend:
        for language in ("python", "typescript"):
            await main_job(backend, language)
        async with ptc_ssh.Session(backend) as session:
            trusted = await session.run_code("import ssl\nreturn len(ssl.create_default_context().get_ca_certs())")
        assert trusted.value > 0


@pytest.mark.full
@pytest.mark.timeout(600)
async def test_the_setting_provisions_on_first_need(bare_container):
    listing = "ls ~/.local/share/ptc-ssh"
    async with ptc_ssh.connect(**bare_container.fields, provision=True) as backend:
        await main_job(backend)
        assert "node" not in bare_container.sh(listing)
        await main_job(backend, "typescript")
    assert bare_container.sh(listing).split() == ["bubblewrap", "node", "python"]
