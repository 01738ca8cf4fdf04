"""A run's TIMINGS.md: timings.json for a person."""

from pathlib import Path

from fr_hpc.runs.control.timings import Timings


def timings_page(timings: Timings) -> str:
    import jinja2

    source = Path(__file__).with_suffix(".md").read_text("utf-8")
    templates = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
    return templates.from_string(source).render(run=timings, f=format, workers_listed=100)
