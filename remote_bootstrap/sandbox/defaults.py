"""The paths that the sandbox guards unless a policy says otherwise. Relative ones start at the home folder."""

from __future__ import annotations

CREDENTIALS = (
    ".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".oci", ".password-store", ".pki", ".vault-token",
    ".netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".s3cfg", ".boto", ".Xauthority",
    ".bash_history", ".zsh_history", ".mozilla", ".terraformrc", ".terraform.d/credentials.tfrc.json",
    ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".m2/settings-security.xml",
    ".config/gcloud", ".config/gh", ".config/glab-cli", ".config/hub", ".config/git/credentials", ".config/op",
    ".config/rclone", ".config/sops", ".config/doctl", ".config/containers/auth.json", ".config/google-chrome",
    ".config/chromium", ".local/share/keyrings", ".cache/huggingface/token", ".cache/huggingface/stored_tokens",
    ".config/ptc-ssh",
)  # fmt: skip

# Listening sockets are found as they appear. These may belong to another network namespace, where that cannot see.
CONTROL_SOCKETS = (
    "/run/docker.sock", "/run/docker", "/run/podman", "/run/containerd", "/run/crio", "/run/dbus", "/run/libvirt",
    "/run/secrets", "/run/user/{uid}",
)  # fmt: skip

NAME_SERVICES = ("/run/nscd", "/run/nslcd", "/run/systemd/resolve", "/run/systemd/userdb", "/var/lib/sss/pipes")
"""Sockets that stay reachable, because looking up a user or a host name goes through them."""

START_UP_FILES = (
    ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".zshenv", ".zprofile",
    ".zshrc", ".zlogin", ".zlogout", ".cshrc", ".tcshrc", ".login", ".logout", ".kshrc", ".pam_environment",
    ".gitconfig", ".config/git", ".config/fish", ".config/systemd", ".config/autostart", ".config/environment.d",
    ".cargo/env", ".cargo/bin", ".cargo/config.toml", ".gradle/init.d", ".local/bin", "bin",
)  # fmt: skip

PROVISIONED = ".local/share/ptc-ssh"

DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")
