"""Putting a program on a host that has no root, no internet and perhaps no Python."""
