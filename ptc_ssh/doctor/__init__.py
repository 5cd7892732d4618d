"""Finding out whether work can run on a backend, and what to do about whatever stands in its way."""
