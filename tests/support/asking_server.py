"""An SSH server that asks for a password or a one-time code, which sshd can only do through the system's accounts."""

from contextlib import asynccontextmanager

import asyncssh

PASSWORD = "pässword"
CODE = "123456"


class _Gate(asyncssh.SSHServer):
    def __init__(self, wants, attempts):
        self._wants = wants
        self._attempts = attempts
        self._has_key = False

    def password_auth_supported(self):
        return self._wants == "password"

    def validate_password(self, username, password):
        self._attempts.append(password)
        return password == PASSWORD

    def public_key_auth_supported(self):
        return self._wants == "key and code" and not self._has_key

    def validate_public_key(self, username, key):
        self._has_key = True
        return False  # asyncssh has no partial success, so the key only unlocks the next method

    def kbdint_auth_supported(self):
        return self._has_key

    def get_kbdint_challenge(self, username, lang, submethods):
        return "", "Open your \x1b[31mapp.", "", [("Code:", False)]

    def validate_kbdint_response(self, username, responses):
        self._attempts.extend(responses)
        return list(responses) == [CODE]


def _say_ok(process):
    process.stdout.write("ok\n")
    process.exit(0)


@asynccontextmanager
async def asking_server(lab, wants):
    """Gives the ssh_config line that reaches it, and a list of the answers that it has been sent."""
    attempts = []
    server = await asyncssh.listen(
        "127.0.0.1",
        port=0,
        server_factory=lambda: _Gate(wants, attempts),
        server_host_keys=[asyncssh.read_private_key(lab.host.host_key_file)],
        process_factory=_say_ok,
    )
    async with server:
        yield f"Port {server.get_port()}", attempts
