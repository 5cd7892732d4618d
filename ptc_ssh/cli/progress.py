"""A bar for bytes on their way, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int | None], None]]:
    """Gives a function of the title, the bytes so far and their total. A new title starts a new bar."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.DownloadColumn(binary_units=True),
        bars.TransferSpeedColumn(),
        bars.TimeRemainingColumn(),
    )
    display = bars.Progress(*columns, console=Console(stderr=True), transient=True)

    def show(title: str, done: int, total: int | None) -> None:
        if not display.tasks or display.tasks[0].description != title:
            for task in display.task_ids:
                display.remove_task(task)
            display.add_task(title, total=total)
            display.start()  # Not sooner, or it would draw over a login's prompt.
        display.update(display.task_ids[0], completed=done, total=total)

    try:
        yield show
    finally:
        if display.live.is_started:
            display.stop()
