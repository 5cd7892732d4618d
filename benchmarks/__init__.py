"""ptc-ssh beside its peers, on a real sshd on loopback. Run `scripts/benchmark --help`."""
