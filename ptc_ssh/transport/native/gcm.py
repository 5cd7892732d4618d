"""asyncssh expands its AES key again for each packet, which takes 4% of a download."""

from asyncssh.encryption import GCMEncryption
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM


class KeyedOnce(GCMEncryption):
    """For receiving only, where a mistake can do no more than refuse a packet. The nonces stay asyncssh's."""

    def __init__(self, original: GCMEncryption) -> None:
        super().__init__(original._cipher)
        self._decrypt = AESGCM(self._cipher._key).decrypt

    def decrypt_packet(self, seq: int, first: bytes, rest: bytes, header_len: int, mac: bytes) -> bytes | None:
        try:
            return self._decrypt(self._cipher._iv, b"".join((first[header_len:], rest, mac)), first[:header_len])
        except InvalidTag:
            return None
        finally:
            self._cipher._update_iv()
