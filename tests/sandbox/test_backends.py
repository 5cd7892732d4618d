"""Choosing a backend by really running it, and refusing when none works."""

import os
import shutil

import pytest

import ptc_ssh
from ptc_ssh import ConfigError, SandboxUnavailableError
from tests.support.confined import output, program, put, readers_of, sh
from tests.support.network import helper_folders
from tests.support.waiting import eventually

pytestmark = pytest.mark.once

BROKEN = '#!/bin/sh\n[ "$1" = --version ] && exec echo bubblewrap 1.0\necho "bwrap: No permissions" >&2\nexit 1\n'


def python_with_first_on_path(host, combination, folder, script):
    (folder / "bwrap").write_text(script)
    launcher = host.new_workspace() / "python"
    launcher.write_text(f'#!/bin/sh\nPATH={folder}:$PATH exec {combination.python} "$@"\n')
    for path in (folder / "bwrap", launcher):
        path.chmod(0o755)
    return str(launcher)


async def test_landlock_takes_over_from_a_bubblewrap_that_cannot_run(connect, combination, host):
    python = python_with_first_on_path(host, combination, host.new_workspace(), BROKEN)
    backend = await connect(python=python, sandbox={"backend": "auto"})
    assert (await sh(backend, "true")).sandbox.backend == "landlock"


@pytest.mark.parametrize("failing", ["*", "first", "second", "neither"])
async def test_a_template_that_starts_early_ends_up_under_the_chosen_backend(
    backend_fields, combination, host, failing
):
    folder = host.new_workspace()
    script = f"""#!/bin/sh
turn=later
for name in first second; do mkdir {folder}/$name 2>/dev/null && turn=$name && break; done
case $turn in {failing}) echo "bwrap: No permissions" >&2; exit 1;; esac
exec {shutil.which("bwrap")} "$@"
"""
    python = python_with_first_on_path(host, combination, folder, script)
    backend = ptc_ssh.connect(**backend_fields | {"python": python, "sandbox": {"backend": "auto"}})
    backend.runtime("python")
    async with backend:
        result = await program(backend, "import os\nreturn os.readlink('/proc/self/ns/pid')")
        assert result.error is None
        in_effect = "landlock" if result.value == os.readlink("/proc/self/ns/pid") else "bubblewrap"
        assert in_effect == result.sandbox.backend == (await sh(backend, "true")).sandbox.backend
        assert in_effect == {"*": "landlock", "neither": "bubblewrap"}.get(failing, in_effect)


async def test_a_command_does_not_wait_for_a_template(connect, combination, host, workspace):
    wait = f"echo >> {workspace}/starts; until [ -e {workspace}/go ]; do sleep 0.02; done"
    put(host, workspace / "python", f'#!/bin/sh\n{wait}\nexec {combination.python} "$@"\n')
    (workspace / "python").chmod(0o755)
    backend = await connect(program_python="./python")
    backend.runtime("python")
    await eventually((workspace / "starts").exists)
    await output(backend, "touch go")
    assert (await program(backend, "return 1")).value == 1
    assert (workspace / "starts").read_text() == "\n", "the first one ran out of time"


async def test_with_no_backend_nothing_runs(connect, combination, host, workspace):
    python = python_with_first_on_path(host, combination, host.new_workspace(), BROKEN)
    backend = await connect(python=python, sandbox={"backend": "bubblewrap"})
    with pytest.raises(SandboxUnavailableError, match=r"No permissions.*provision bubblewrap"):
        _ = backend.sandbox
    with pytest.raises(SandboxUnavailableError):
        await sh(backend, "touch ran")
    assert (await program(backend, "open('ran', 'w')")).error.kind == "sandbox-unavailable"
    assert not (workspace / "ran").exists()
    assert await output(backend, "echo ok", sandbox="danger-full-access") == "ok"


async def test_a_bubblewrap_that_confined_work_could_have_written_is_not_run(connect, combination, host, workspace):
    python = python_with_first_on_path(host, combination, workspace, f"#!/bin/sh\ntouch {workspace}/ran\n")
    backend = await connect(python=python, sandbox={"backend": "auto"})
    assert await output(backend, "echo ok") == "ok"
    assert not (workspace / "ran").exists()


async def test_a_hide_that_would_not_hold_is_refused(connect, host):
    folders = helper_folders(host)
    with pytest.raises(ConfigError, match="wildcards"):
        await connect(sandbox={"hide": ["*.env"]})
    backend = await connect(sandbox={"hide": ["/"]})
    with pytest.raises(SandboxUnavailableError, match="cannot hide /"):
        await sh(backend, "true")
    await backend.aclose()
    assert set(helper_folders(host)) - set(folders) == set()


async def test_a_read_only_default_opens_no_part_of_a_hidden_folder(connect, host, home):
    put(host, home / ".config/fish/config.fish", "dummy")
    backend = await connect(workspace=str(home), sandbox={"hide": [".config"]})
    assert await readers_of(backend, home / ".config/fish/config.fish", "dummy") == set()
