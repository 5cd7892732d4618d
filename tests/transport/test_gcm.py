import os

import pytest
from asyncssh.encryption import get_encryption

from ptc_ssh.transport.native.gcm import KeyedOnce

pytestmark = pytest.mark.once


def ends():
    secrets = b"aes128-gcm@openssh.com", os.urandom(16), os.urandom(12)
    return get_encryption(*secrets), KeyedOnce(get_encryption(*secrets))


def sealed(sender, body):
    return b"".join(sender.encrypt_packet(0, b"size", body))


def opened(receiver, packet):
    return receiver.decrypt_packet(0, packet[:16], packet[16:-16], 4, packet[-16:])


def test_packets_open_in_order_and_only_once():
    sender, receiver = ends()
    for body in (os.urandom(16), os.urandom(32_768)):
        assert opened(receiver, packet := sealed(sender, body)) == body
    assert opened(receiver, packet) is None


def test_a_change_to_any_byte_is_refused():
    for position in range(4 + 32 + 16):
        sender, receiver = ends()
        packet = bytearray(sealed(sender, bytes(32)))
        packet[position] ^= 1
        assert opened(receiver, bytes(packet)) is None
