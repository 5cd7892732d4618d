"""Choosing a backend by really running it, and refusing when none works."""

import pytest

from ptc_ssh import ConfigError, SandboxUnavailableError
from tests.support.confined import output, program, put, readers_of, sh
from tests.support.network import helper_folders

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
