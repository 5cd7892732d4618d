"""How much bulk data may be unacknowledged: enough to fill the path, and little enough that small calls get by."""

from __future__ import annotations

MIN_WINDOW = 256 * 1024
FIRST_WINDOW = 4 * 1024 * 1024
MAX_WINDOW = 32 * 1024 * 1024

# The queueing delay that is put up with: a share of the path's round trip, plus scheduling jitter.
_TOLERATED_RATIO = 1.5
_TOLERATED_SECONDS = 0.005
# On a short path the delay is mostly the two ends' own work, and a window that shrank for it would leave them idle.
_ALWAYS_TOLERATED_SECONDS = 0.025


class Pacer:
    """Grows the window while acknowledgements come back promptly, and shrinks it once a queue builds up."""

    def __init__(self) -> None:
        self.window = FIRST_WINDOW
        self.round_trip = float("inf")

    def acknowledged(self, size: int, delay: float, window_was_full: bool) -> None:
        if delay < self.round_trip:
            self.round_trip = delay
        if not window_was_full:
            return
        if delay <= max(self.round_trip * _TOLERATED_RATIO + _TOLERATED_SECONDS, _ALWAYS_TOLERATED_SECONDS):
            self.window = min(MAX_WINDOW, self.window + size)
        elif self.window > MIN_WINDOW:
            self.window = max(MIN_WINDOW, self.window - size // 4)
        else:
            # Still slow with next to nothing in flight: the path itself has become longer.
            self.round_trip += (delay - self.round_trip) / 8
