"""One policy for files, commands and programs, and the Linux mechanisms that hold it."""
