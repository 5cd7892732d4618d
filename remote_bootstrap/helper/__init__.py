"""The one long-lived process on the host: it holds the link and runs each operation in a thread."""
