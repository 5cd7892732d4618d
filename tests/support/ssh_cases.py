"""ssh_configs on which SSH clients are known to differ. Each builds its files afresh and returns its lines."""

import os
import subprocess

from tests.support.lab import public, sign

ACCEPTED, REFUSED = {}, {}


def accepted(case):
    ACCEPTED[case.__name__] = case


def refused(case):
    REFUSED[case.__name__] = case


def good(lab, name=None):
    return f"{name or lab.alias} {lab.host.host_key}"


def wrong(lab, name=None):
    return f"{name or lab.alias} {public(lab.key())}"


def address(lab):
    return f"[127.0.0.1]:{lab.host.port}"


def hashed(lab):
    file = lab.file(good(lab) + "\n")
    subprocess.run(["ssh-keygen", "-qHf", file], check=True, capture_output=True)
    return [f"UserKnownHostsFile {file}"]


def authority(lab):
    return f"@cert-authority * {public(lab.host.authority)}"


def revocation_list(lab, key):
    path = lab.folder / f"{lab.file().name}.krl"
    subprocess.run(["ssh-keygen", "-qkf", path, lab.file(key + "\n")], check=True)
    return [f"RevokedHostKeys {path}"]


def jump(lab, *lines):
    return [f"Host {lab.alias}", "ProxyJump gate", "Host gate", *lines]


# Reading the files
ACCEPTED |= {
    "latin_1_comment": lambda lab: ["# café"],
    "connect_timeout_none": lambda lab: ["ConnectTimeout none"],
    "include_with_a_glob": lambda lab: [
        f"Include {lab.file(f'IdentityFile {lab.host.identity}')}*",
        "IdentityFile none",
    ],
    "match_final_and_exec": lambda lab: [
        "IdentityFile none",
        'Match final exec "true"',
        f"IdentityFile {lab.host.identity}",
    ],
    "match_with_equals": lambda lab: ["Match host=elsewhere", "Port 1"],
    "trusted_x11": lambda lab: ["ForwardX11Trusted yes"],
    "chosen_algorithms": lambda lab: ["Ciphers aes256-ctr", "MACs hmac-sha2-512", "Compression yes"],
}
REFUSED |= {
    "misspelt_keyword": lambda lab: ["StrictHostKeyCheking yes"],
    "no_shared_cipher": lambda lab: ["Ciphers aes128-cbc"],
    "keys_turned_off": lambda lab: ["PubkeyAuthentication no"],
    "only_passwords_preferred": lambda lab: ["PreferredAuthentications password"],
    "key_type_not_allowed": lambda lab: ["PubkeyAcceptedAlgorithms rsa-sha2-512"],
}

# Host keys
ACCEPTED |= {
    "hashed_name": hashed,
    "junk_in_known_hosts": lambda lab: [lab.known("junk", "|1|x é", f"{lab.alias} ssh-ed25519 !!", good(lab) + "\r")],
    "only_the_second_key_type_known": lambda lab: [lab.known(f"{lab.alias} {lab.host.ecdsa_key}")],
    "certified_host_key": lambda lab: [lab.known(authority(lab))],
    "foreign_authority_but_plain_key_known": lambda lab: [
        lab.known(f"@cert-authority * {public(lab.key())}", good(lab))
    ],
    "known_by_address_and_port": lambda lab: ["# no alias", lab.known(good(lab, address(lab)))],
    "known_without_the_port": lambda lab: ["# no alias", lab.known(good(lab, "127.0.0.*"))],
    "known_only_globally": lambda lab: ["UserKnownHostsFile none", f"GlobalKnownHostsFile {lab.host.known_hosts}"],
    "unknown_under_accept_new": lambda lab: ["StrictHostKeyChecking accept-new", lab.known()],
    "unknown_under_no": lambda lab: ["StrictHostKeyChecking no", "UserKnownHostsFile /dev/null"],
    "changed_under_no": lambda lab: ["StrictHostKeyChecking no", lab.known(wrong(lab))],
    "revoked_under_no": lambda lab: ["StrictHostKeyChecking no", lab.known(good(lab), f"@revoked {good(lab)}")],
    "localhost_exempt": lambda lab: ["# no alias", "NoHostAuthenticationForLocalhost yes", lab.known()],
    "another_key_in_revoked_host_keys": lambda lab: [f"RevokedHostKeys {lab.key()}.pub"],
    "another_key_in_a_revocation_list": lambda lab: revocation_list(lab, public(lab.key())),
    "known_hosts_command": lambda lab: [lab.known(), f"KnownHostsCommand /bin/cat {lab.host.known_hosts}"],
}
REFUSED |= {
    "unknown": lambda lab: [lab.known()],
    "unknown_with_nobody_to_ask": lambda lab: ["StrictHostKeyChecking ask", lab.known()],
    "negated_pattern": lambda lab: [lab.known(good(lab, f"*,!{lab.alias}"))],
    "changed": lambda lab: [lab.known(wrong(lab))],
    "changed_under_accept_new": lambda lab: ["StrictHostKeyChecking accept-new", lab.known(wrong(lab))],
    "changed_type_under_accept_new": lambda lab: [
        "StrictHostKeyChecking accept-new",
        "HostKeyAlgorithms ecdsa-sha2-nistp256",
        lab.known(good(lab)),
    ],
    "revoked": lambda lab: [lab.known(good(lab), f"@revoked {good(lab, '*')}")],
    "revoked_under_accept_new": lambda lab: ["StrictHostKeyChecking accept-new", lab.known(f"@revoked {good(lab)}")],
    "revoked_authority": lambda lab: [lab.known(authority(lab), f"@revoked * {public(lab.host.authority)}")],
    "certificate_for_another_name": lambda lab: ["HostKeyAlias other", lab.known(authority(lab))],
    "user_file_none_and_global_differs": lambda lab: [
        "UserKnownHostsFile none",
        f"GlobalKnownHostsFile {lab.file(wrong(lab))}",
    ],
    "user_file_none_under_accept_new": lambda lab: ["UserKnownHostsFile none", "StrictHostKeyChecking accept-new"],
    "alias_differs_but_address_matches": lambda lab: [lab.known(wrong(lab), good(lab, address(lab)))],
    "in_revoked_host_keys": lambda lab: [f"RevokedHostKeys {lab.host.host_key_file}.pub"],
    "revoked_host_keys_missing": lambda lab: [f"RevokedHostKeys {lab.folder}/absent"],
    "in_a_revocation_list": lambda lab: revocation_list(lab, lab.host.host_key),
    "known_hosts_command_revokes": lambda lab: [f"KnownHostsCommand /bin/cat {lab.file(f'@revoked {good(lab)}')}"],
}

# Jump hosts and proxies
ACCEPTED |= {
    "jump": jump,
    "jump_list": lambda lab: [f"Host {lab.alias}", f"ProxyJump one,{lab.host.user}@two:{lab.host.port}"],
    "nested_jump": lambda lab: jump(lab, "ProxyJump outer"),
    "jump_as_a_url": lambda lab: [f"Host {lab.alias}", f"ProxyJump ssh://{lab.host.user}@gate:{lab.host.port}"],
    "jump_under_accept_new": lambda lab: jump(lab, "StrictHostKeyChecking accept-new", lab.known()),
    "jump_with_a_certified_key": lambda lab: jump(lab, lab.known(authority(lab))),
    "proxy_with_a_shell_variable": lambda lab: [f"ProxyCommand sh -c 'x=%p; exec {lab.proxy()} ${{x}}'"],
    "proxy_that_writes_to_stderr": lambda lab: [f"ProxyCommand {lab.proxy()} %p chatter"],
    "proxy_before_jump": lambda lab: [f"ProxyCommand {lab.proxy()} %p", "ProxyJump 127.0.0.1:1"],
}
REFUSED |= {
    "jump_with_an_unknown_key": lambda lab: jump(lab, lab.known()),
    "jump_with_a_changed_key": lambda lab: jump(lab, "StrictHostKeyChecking accept-new", lab.known(wrong(lab))),
    "jump_with_a_revoked_key": lambda lab: jump(lab, lab.known(good(lab), f"@revoked {good(lab)}")),
    "changed_behind_a_jump": lambda lab: [f"Host {lab.alias}", "ProxyJump gate", lab.known(wrong(lab))],
    "failing_proxy": lambda lab: ["ProxyCommand false"],
}


@accepted
def proxy_with_home_and_environment(lab):
    lab.setenv("HOME", str(lab.folder))
    lab.setenv("LAB_PORT", str(lab.host.port))
    script = lab.file(f'#!/bin/sh\nexec {lab.proxy()} "$1"\n')
    script.chmod(0o700)
    return [f"ProxyCommand ~/{script.name} $LAB_PORT"]


@accepted
def known_hosts_with_a_space_in_its_name(lab):
    path = lab.folder / "known hosts"
    path.write_text(good(lab) + "\n")
    return [f'UserKnownHostsFile {lab.file()} "{path}"']


# Credentials
ACCEPTED |= {
    "missing_files_beside_a_good_key": lambda lab: [
        f"IdentityFile {lab.folder}/absent",
        f"CertificateFile {lab.folder}/absent",
        f"IdentityFile {lab.host.identity}",
    ],
    "refused_key_first": lambda lab: [f"IdentityFile {lab.key()}", f"IdentityFile {lab.key('ecdsa', authorized=True)}"],
    "locked_key_first": lambda lab: [
        f"IdentityFile {lab.key(passphrase='sesame', authorized=True)}",
        f"IdentityFile {lab.host.identity}",
    ],
    "stale_agent": lambda lab: [f"IdentityAgent {lab.file()}"],
    "public_half_named": lambda lab: [
        f"IdentityFile {lab.host.identity}.pub",
        f"IdentityAgent {lab.agent(lab.host.identity)}",
    ],
    "named_key_last_of_eight_in_the_agent": lambda lab: [
        f"IdentityAgent {lab.agent(*(lab.key() for _ in range(7)), lab.host.identity)}"
    ],
    "key_limited_to_this_host": lambda lab: [
        lab.known(authority(lab)),
        "IdentityFile none",
        f"IdentityAgent {lab.agent(lab.host.identity, options=['-H', lab.file(authority(lab)), '-h', lab.alias])}",
    ],
}
REFUSED |= {
    "refused_key": lambda lab: [f"IdentityFile {lab.key()}"],
    "locked_key": lambda lab: [f"IdentityFile {lab.key(passphrase='sesame', authorized=True)}"],
    "identities_only_hides_the_agent": lambda lab: [
        f"IdentityFile {lab.key()}",
        "IdentitiesOnly yes",
        f"IdentityAgent {lab.agent(lab.host.identity)}",
    ],
}


@accepted
def rsa_key_in_pem_with_no_public_file(lab):
    key = lab.folder / lab.file().name
    key.unlink()
    subprocess.run(["ssh-keygen", "-q", "-t", "rsa", "-b", "1024", "-m", "PEM", "-N", "", "-f", key], check=True)
    with lab.host.authorized_keys.open("a") as file:
        print(public(key), file=file)
    os.unlink(f"{key}.pub")
    return [f"IdentityFile {key}"]


@refused
def key_that_others_can_read(lab):
    key = lab.key(authorized=True)
    key.chmod(0o644)
    return [f"IdentityFile {key}"]


@accepted
def locked_key_held_by_the_agent(lab):
    key = lab.key(passphrase="sesame", authorized=True)
    lab.setenv("SSH_AUTH_SOCK", str(lab.agent(key, passphrase="sesame")))
    return [f"IdentityFile {key}", "IdentitiesOnly yes"]


@accepted
def agent_named_by_a_variable(lab):
    lab.setenv("LAB_AGENT", str(lab.agent(lab.host.identity)))
    return ["IdentityFile none", "IdentityAgent $LAB_AGENT"]


@accepted
def agent_named_by_a_variable_in_braces(lab):
    lab.setenv("LAB_AGENT", str(lab.agent(lab.host.identity)))
    return ["IdentityFile none", "IdentityAgent ${LAB_AGENT}"]


@accepted
def certificate_beside_the_key(lab):
    lab.certificate(key := lab.key())
    return [f"IdentityFile {key}"]


@accepted
def certificate_in_the_agent(lab):
    lab.certificate(key := lab.key())
    return ["IdentityFile none", f"IdentityAgent {lab.agent(key)}"]


@accepted
def certificate_file_with_the_key_only_in_the_agent(lab):
    agent = lab.agent(key := lab.key())
    certificate = lab.certificate(key)
    key.unlink()
    return ["IdentityFile none", f"CertificateFile {certificate}", f"IdentityAgent {agent}"]


@accepted
def certificate_in_the_agent_under_identities_only(lab):
    lab.certificate(key := lab.key())
    agent = lab.agent(key)
    key.unlink()
    return [f"IdentityFile {key}", "IdentitiesOnly yes", f"IdentityAgent {agent}"]


@accepted
def certificate_named_as_the_identity(lab):
    certificate = lab.certificate(key := lab.key())
    agent = lab.agent(key)
    key.unlink()
    return [f"IdentityFile {certificate}", "IdentitiesOnly yes", f"IdentityAgent {agent}"]


@refused
def certificate_only_in_the_agent_with_the_public_half_named(lab):
    certificate = lab.certificate(key := lab.key())
    agent = lab.agent(key)
    key.unlink()
    certificate.unlink()
    return [f"IdentityFile {key}.pub", "IdentitiesOnly yes", f"IdentityAgent {agent}"]


@refused
def expired_certificate(lab):
    lab.certificate(key := lab.key(), "-2h:-1h")
    return [f"IdentityFile {key}"]


@refused
def certificate_from_another_authority(lab):
    sign(lab.key(), key := lab.key(), "-n", lab.host.user)
    return [f"IdentityFile {key}"]
