"""Programs that `scripts/setup` installs where an unprivileged account can run them."""

import os
from pathlib import Path

import pytest

ROOT = Path(os.environ.get("PTC_TEST_TOOLS", "/opt/ptc-ssh-test"))


def tool_path(relative):
    path = ROOT / relative
    if not path.exists():
        pytest.fail(f"{path} is missing; scripts/test installs it", pytrace=False)
    return str(path)
