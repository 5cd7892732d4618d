import pytest

from tests.reliability.soak import Soak
from tests.support.network import full


@pytest.mark.parametrize("route", ["asyncssh", *full("openssh", "via")], indirect=True)
async def test_a_short_soak(host, workspace, route):
    figures = await Soak(operations=200, cuts=10, seed=1).run(host, workspace, **route)
    assert figures["operations"] >= 200 and figures["resumes"] >= 10 and all(figures["by_kind"].values())
