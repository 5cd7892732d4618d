"""`ptc-ssh pull`."""

from ptc_ssh.cli.transfers import transfer_command

command = transfer_command("pull", "download", "Copy a file or folder from the host.")
