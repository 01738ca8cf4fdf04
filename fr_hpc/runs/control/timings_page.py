"""A run's TIMINGS.md: timings.json for a person."""

from pathlib import Path

from fr_hpc.runs.control.timings import Timings
from fr_hpc.schedulers.script import fill


def timings_page(timings: Timings) -> str:
    beside = [Path(__file__).parent]
    return fill("timings_page.md", beside, run=timings, f=format, workers_listed=100)
