"""The algorithms that ssh_config allows and asyncssh has."""

from fnmatch import fnmatchcase

from asyncssh import encryption, kex, mac, public_key

from ptc_ssh.transport.hop import Hop

_KEYS = (
    public_key.get_certificate_algs() + public_key.get_public_key_algs(),
    public_key.get_default_certificate_algs() + public_key.get_default_public_key_algs(),
)
_SUPPORTED_AND_DEFAULT = {
    "casignaturealgorithms": (public_key.get_ca_signature_algs(), public_key.get_default_ca_signature_algs()),
    "ciphers": (encryption.get_encryption_algs(), encryption.get_default_encryption_algs()),
    "hostkeyalgorithms": _KEYS,
    "kexalgorithms": (kex.get_kex_algs(), kex.get_default_kex_algs()),
    "macs": (mac.get_mac_algs(), mac.get_default_mac_algs()),
    "pubkeyacceptedalgorithms": _KEYS,
}


def allowed_algorithms(hop: Hop, keyword: str) -> list[str]:
    """`ssh -G` gives a plain list. A file read without it may give none, or changes to the default."""
    supported, default = ([name.decode() for name in names] for names in _SUPPORTED_AND_DEFAULT[keyword])
    value = hop.get(keyword) or hop.get(keyword.replace("algorithms", "keytypes")) or "+"
    named = [name for pattern in value.lstrip("+-^").split(",") for name in supported if _matches(name, pattern)]
    changed = {"+": default + named, "^": named + default, "-": [name for name in default if name not in named]}
    return list(dict.fromkeys(changed.get(value[0], named)))


def _matches(name: str, pattern: str) -> bool:
    """Most patterns are plain names, and compiling each of them would delay the first login by 10 ms."""
    return fnmatchcase(name, pattern) if "*" in pattern or "?" in pattern else name == pattern
