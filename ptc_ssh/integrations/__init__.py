"""Adapters for other frameworks. Each needs the extra of its name, and nothing in the core imports them."""
