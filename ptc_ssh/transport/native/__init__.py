"""The asyncssh transport. It logs in as `ssh` would, given the same settings."""
