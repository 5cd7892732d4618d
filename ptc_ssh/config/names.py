"""Host and user names reach `ssh` as arguments and a ProxyCommand as shell words, so they must mean nothing there."""

import re

_HOST = re.compile(r"(?!-)[\w.:%+=/-]+")
# Directory accounts may hold a space, an @ or a backslash, and end in a $.
_NOT_IN_USER = re.compile(r"""(?:^| )[-#~]|['`";&<>|(){}*?\[\]\x00-\x1f\x7f]|\$.|\\$|^$""")


def check_host(host: str) -> str:
    if "@" in host or "://" in host:
        raise ValueError("give the host's name alone, and the rest as `user`, `port` and `workspace`")
    if not _HOST.fullmatch(host):
        raise ValueError("a host name has only letters, digits and . : % + = / _ -, and does not start with -")
    return host


def check_user(user: str) -> str:
    if _NOT_IN_USER.search(user):
        raise ValueError("a user name is not empty, has no quotes or shell operators, and does not start with -")
    return user
