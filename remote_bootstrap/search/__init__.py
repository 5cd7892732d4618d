"""Finding files and lines, in a confined process."""
