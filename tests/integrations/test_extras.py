import subprocess
import sys

import pytest

WITHOUT_EXTRAS = """
import importlib, sys
for name in ("mcp", "mcp_types", "pydantic_ai", "deepagents", "opentelemetry", "rattler"):
    sys.modules[name] = None

import ptc_ssh
from ptc_ssh.cli.group import group

with ptc_ssh.sync.connect() as backend, ptc_ssh.sync.Session(backend) as session:
    print(session.run_code("return 6 * 7").value)
for part in ("pydantic_ai", "deepagents"):
    try:
        importlib.import_module(f"ptc_ssh.integrations.{part}")
    except ImportError as error:
        print(error)
group(["mcp"])
"""


@pytest.mark.once
def test_the_core_runs_without_extras_and_each_part_names_its_own(cli):
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS], env=cli.env, capture_output=True, text=True, timeout=60
    )
    answer, pydantic_ai, deepagents = done.stdout.splitlines()
    assert answer == "42" and 'pip install ".[pydantic-ai]"' in pydantic_ai and '".[deepagents]"' in deepagents
    assert done.returncode == 2 and 'pip install ".[mcp]"' in done.stderr and "Traceback" not in done.stderr
