"""Everything that runs on the host: CPython 3.8+, the standard library only, sent over the link at start."""
