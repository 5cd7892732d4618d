"""Whether to trust the key that a host shows. The rules are those of OpenSSH's `check_host_key`."""

import ipaddress
import shlex
from pathlib import Path

import asyncssh
from asyncssh.public_key import CERT_TYPE_HOST, SSHOpenSSHCertificate

from ptc_ssh.errors import ChangedHostKeyError, HostKeyError, UnknownHostKeyError
from ptc_ssh.transport.hop import Hop
from ptc_ssh.transport.login import Login, NeedsOpenSshError, log
from ptc_ssh.transport.native.algorithms import allowed_algorithms
from ptc_ssh.transport.native.known_hosts import Entry, look_up, record, split_files

_USER_FILES = "~/.ssh/known_hosts ~/.ssh/known_hosts2"
_GLOBAL_FILES = "/etc/ssh/ssh_known_hosts /etc/ssh/ssh_known_hosts2"
_POLICIES = {"true": "yes", "false": "no", "off": "no"}
_ASK_ADMIN = "Ask the host's administrator to replace it."


class HostKeys:
    """`approved` holds the keys that a person has accepted, so that a redial does not ask again."""

    def __init__(self, hop: Hop, approved: set[tuple[str, bytes]]) -> None:
        self.suspect = False
        """The key is wrong and the settings say to go on regardless: no password or agent may be sent."""
        self._hop = hop
        self._approved = approved
        self._unknown: asyncssh.SSHKey | None = None
        policy = hop.get("stricthostkeychecking", "ask").lower()
        self._policy = _POLICIES.get(policy, policy)
        self._user_files = list(map(hop.expand_home, split_files(hop.get("userknownhostsfile", _USER_FILES))))
        global_files = map(hop.expand_home, split_files(hop.get("globalknownhostsfile", _GLOBAL_FILES)))
        self._files = [*self._user_files, *global_files]
        self._alias = hop.get("hostkeyalias").lower()
        self._bare_name = self._alias or hop.hostname.lower()
        self._name = self._alias or self._with_port(self._bare_name)
        self._entries = list(look_up(self._files, self._name))
        self._portless = list(look_up(self._files, self._bare_name)) if self._name != self._bare_name else []

    def order(self, algorithms: list[str]) -> list[str]:
        """Put first what we could verify, since the host shows one key of several."""
        entries = self._entries or self._portless
        known = {name.decode() for entry in entries if not entry.marker for name in entry.key.sig_algorithms}
        has_authority = any(entry.marker == "@cert-authority" for entry in entries)
        return sorted(algorithms, key=lambda name: not (has_authority if "-cert-" in name else name in known))

    def verify(self, key: asyncssh.SSHKey, certificate: SSHOpenSSHCertificate | None, address: str) -> None:
        """Raise `HostKeyError` unless the login may go on. `address` is empty behind a proxy."""
        shown = [key, certificate.signing_key] if certificate else [key]
        self._check_revoked_keys_file(shown)
        if self._is_exempt(address):
            return
        by_address = self._address_entries(address)
        for entry in (*self._entries, *self._portless, *by_address):
            if entry.marker == "@revoked" and any(_same(entry.key, one) for one in shown):
                return self._distrust(f"{self._describe(key)} is revoked at {entry.file}:{entry.line}. {_ASK_ADMIN}")
        fault = self._certificate_fault(certificate) if certificate else ""
        if fault is None:
            return

        recorded = [entry for entry in self._entries if not entry.marker]
        if recorded and not _holds(recorded, key):
            return self._changed(key, recorded[-1], self._name, fault)
        if not _holds(recorded or self._portless, key):
            return self._meet(key, fault)
        at_address = [entry for entry in by_address if not entry.marker]
        if at_address and not _holds(at_address, key) and self._policy != "no":
            self._changed(key, at_address[-1], self._with_port(address), fault)

    async def approve(self, login: Login) -> bool:
        """After an `UnknownHostKeyError`, ask a person where the policy allows it. True if the key is now trusted."""
        key, self._unknown = self._unknown, None
        if key is None or self._policy != "ask" or not login.can_ask or self._hop.flag("batchmode"):
            return False
        question = f"{self._describe(key)} is not known.\nTrust it, and go on (yes/no/[fingerprint])?"
        answer = (await login.ask(self._hop.name, "host-key", question, echo=True) or "").strip()
        if answer.lower() != "yes" and answer != key.get_fingerprint():
            return False
        self._approved.add((self._name, key.public_data))
        self._record(key)
        return True

    def _meet(self, key: asyncssh.SSHKey, fault: str) -> None:
        if (self._name, key.public_data) in self._approved:
            return
        unknown = f"{self._describe(key)} is not known.{fault}"
        if not self._user_files:
            raise UnknownHostKeyError(f"{unknown} With `UserKnownHostsFile none`, add it to GlobalKnownHostsFile.")
        if self._policy in ("no", "accept-new"):
            self._approved.add((self._name, key.public_data))
            return self._record(key)
        self._unknown = key
        line = f"{self._name} {key.export_public_key().decode().strip()}"
        raise UnknownHostKeyError(
            f"{unknown} Check that fingerprint with the host's administrator, then trust it: "
            f"echo {shlex.quote(line)} >> {shlex.quote(self._user_files[0])}"
        )

    def _record(self, key: asyncssh.SSHKey) -> None:
        file = self._user_files[0]
        try:
            record(file, self._name, key, hashed=self._hop.flag("hashknownhosts"))
        except OSError as error:
            log.warning("%s could not be added to %s: %s.", self._describe(key), file, error.strerror)
        else:
            log.warning("%s was added to %s.", self._describe(key), file)

    def _changed(self, key: asyncssh.SSHKey, entry: Entry, name: str, fault: str) -> None:
        self._distrust(
            f"{self._describe(key)} has changed: it is not the one at {entry.file}:{entry.line}.{fault} Someone may be "
            "intercepting the connection. If the host's administrator confirms the new key, forget the old one: "
            f"ssh-keygen -f {shlex.quote(entry.file)} -R {shlex.quote(name)}"
        )

    def _distrust(self, message: str) -> None:
        if self._policy != "no":
            raise ChangedHostKeyError(message)
        self.suspect = True
        log.warning("Going on without passwords or forwarding, as StrictHostKeyChecking is off. %s", message)

    def _certificate_fault(self, certificate: SSHOpenSSHCertificate) -> str | None:
        """`None` if the certificate vouches for the host. Otherwise its plain key may still be known."""
        authorities = [entry for entry in (*self._entries, *self._portless) if entry.marker == "@cert-authority"]
        if not any(_same(entry.key, certificate.signing_key) for entry in authorities):
            return " Its certificate is from an authority that is not trusted."
        signed_with = certificate.ca_sig_algorithm.decode()
        if signed_with not in allowed_algorithms(self._hop, "casignaturealgorithms"):
            return f" Its certificate is signed with {signed_with}, which CASignatureAlgorithms does not allow."
        certificate.principals = certificate.principals or ["*"]  # as in OpenSSH, naming no host means any
        try:
            certificate.validate(CERT_TYPE_HOST, self._bare_name)
        except ValueError as error:
            return f" Its certificate does not count: {str(error).lower()}."
        return None

    def _check_revoked_keys_file(self, shown: list[asyncssh.SSHKey]) -> None:
        if not (file := self._hop.get("revokedhostkeys")):
            return
        try:
            data = Path(file).read_bytes()
            if data.startswith(b"SSHKRL"):
                raise NeedsOpenSshError(self._hop.name, "a binary RevokedHostKeys list")
            lines = filter(None, (line.strip() for line in data.splitlines()))
            revoked = [asyncssh.import_public_key(line) for line in lines if not line.startswith(b"#")]
        except (OSError, ValueError) as error:
            raise HostKeyError(f"Cannot check {self._hop.name} against RevokedHostKeys {file}: {error}.") from None
        if any(_same(one, other) for one in shown for other in revoked):
            raise ChangedHostKeyError(f"{self._describe(shown[0])} is revoked in {file}. {_ASK_ADMIN}")

    def _is_exempt(self, address: str) -> bool:
        exempt = self._hop.flag("nohostauthenticationforlocalhost") and not self._alias
        return exempt and bool(address) and ipaddress.ip_address(address).is_loopback

    def _address_entries(self, address: str) -> list[Entry]:
        if not (address and self._hop.flag("checkhostip")) or ipaddress.ip_address(address).is_loopback:
            return []
        return list(look_up(self._files, self._with_port(address)))

    def _with_port(self, name: str) -> str:
        return name if self._hop.port == 22 else f"[{name}]:{self._hop.port}"

    def _describe(self, key: asyncssh.SSHKey) -> str:
        return f"The host key of {self._hop.name} ({key.get_algorithm()} {key.get_fingerprint()})"


def _same(one: asyncssh.SSHKey, other: asyncssh.SSHKey) -> bool:
    return one.public_data == other.public_data


def _holds(entries: list[Entry], key: asyncssh.SSHKey) -> bool:
    return any(not entry.marker and _same(entry.key, key) for entry in entries)
