"""The link's protocol, free of I/O. Both ends import it, so both obey the same rules."""
