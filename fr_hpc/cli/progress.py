"""Progress on stderr: bars at a terminal, and in a log file a line now and then."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fr_hpc.cli.output import console, note
from fr_hpc.reports.tables import duration

LINE_EVERY_S = 30

# Takes the work's name, how much is done, its whole, and a remark.
Update = Callable[[str, int, int, str], None]


def speed_and_time_left(per_s: float, left_s: float) -> str:
    return f"{per_s:,.{1 if per_s >= 1 else 2}f} a second, {duration(left_s)} left"


@contextmanager
def progress() -> Iterator[Update]:
    if not console(stderr=True).is_terminal:
        yield _lines()
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn
    from rich.table import Column

    width = console(stderr=True).width
    left, right = (
        TextColumn(text, markup=False, table_column=Column(no_wrap=True, max_width=width // share))
        for text, share in (("{task.description}", 4), ("{task.fields[remark]}", 2))
    )
    columns = (left, BarColumn(), MofNCompleteColumn(table_column=Column(no_wrap=True)), right)
    ids: dict[str, TaskID] = {}
    with Progress(*columns, console=console(stderr=True), transient=True) as bars:

        def update(name: str, done: int, whole: int, remark: str) -> None:
            if name not in ids:
                ids[name] = bars.add_task(name.rpartition("/")[2], total=whole, remark=remark)
            bars.update(ids[name], completed=done, remark=remark)

        yield update


def _lines() -> Update:
    shown_at: dict[str, float] = {}

    def update(name: str, done: int, whole: int, remark: str) -> None:
        now = time.monotonic()
        if done < whole and now - shown_at.setdefault(name, now) >= LINE_EVERY_S:
            shown_at[name] = now
            note(f"{name}: {done:,} of {whole:,}, {remark}")

    return update
