"""`ptc-ssh push`."""

from ptc_ssh.cli.transfers import transfer_command

command = transfer_command("push", "upload", "Copy a local file or folder to the host.")
