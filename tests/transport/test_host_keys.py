"""Rules that loopback cannot show, since `ssh` skips address checks there."""

import asyncssh
import pytest

from ptc_ssh.errors import ChangedHostKeyError
from ptc_ssh.transport.hop import Hop
from ptc_ssh.transport.native.host_keys import HostKeys


def test_check_host_ip_compares_the_entry_of_the_address_too(tmp_path):
    key, other = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    (tmp_path / "known").write_bytes(b"build " + key.export_public_key() + b"192.0.2.1 " + other.export_public_key())

    def verify(check):
        values = {"userknownhostsfile": ["~/known"], "globalknownhostsfile": ["none"], "checkhostip": [check]}
        HostKeys(Hop("build", values, str(tmp_path)), set()).verify(key, None, "192.0.2.1")

    verify("no")
    with pytest.raises(ChangedHostKeyError, match=r"known:2.* -R 192\.0\.2\.1"):
        verify("yes")
