"""Processes on a pseudo-terminal."""
