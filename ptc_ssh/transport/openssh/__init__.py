"""The transport that runs the system's `ssh`."""
