"""The HTML report: one file that needs no network."""

import base64
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from fr_hpc.errors import UsageError
from fr_hpc.files import publishing
from fr_hpc.reports.diffing.changes import ANSWER_CHANGES, RunDiff
from fr_hpc.reports.digest import Digest
from fr_hpc.reports.finished import Finished
from fr_hpc.reports.page import cards
from fr_hpc.reports.page.overview import DOCUMENTS_SHOWN, Overview, contradicting_documents
from fr_hpc.reports.page.timeline import Lane, lanes_of
from fr_hpc.reports.scoring.evaluation import measures
from fr_hpc.reports.tables import cell, clip, duration, setting
from fr_hpc.reports.totals import as_label, plain_fields
from fr_hpc.runs.job import dotted
from fr_hpc.settings import suggest
from fr_hpc.tasks.factcheck import rows

_ASSETS = Path(__file__).parent / "assets"
_ANSWERS_A_RUN, _ANSWERS_IN_ALL, _FEWEST_ANSWERS = 1000, 3000, 20


class _Section(NamedTuple):
    digest: Digest
    overview: Overview
    settings: dict[str, Any]
    shown: list[rows.ResultRow]
    sampled: int  # how many of those were drawn at random
    lanes: list[Lane]


def write_page(
    runs: Sequence[Finished], out: Path, *, answers: int | None = None, group_by: Sequence[str] = ()
) -> None:
    """`answers` is the most that the page shows of each run. Its figures cover every record."""
    answers = answers or max(_FEWEST_ANSWERS, min(_ANSWERS_A_RUN, _ANSWERS_IN_ALL // len(runs)))
    sections = [_section(results, Overview(answers, group_by)) for results in runs]
    groups = [section.overview.groups for section in sections]
    fields = {name for each in groups for name in (*each.by_field, *each.too_varied)}
    for name in set(group_by) - fields:
        raise UsageError(f"No record has a field '{name}' to group by. {suggest(name, fields)}")
    diff = None
    if len(runs) == 2:
        with suppress(UsageError):  # they share no record, or one has no verdicts
            diff = RunDiff(*runs)
    script = (_ASSETS / "report.js").read_text("utf-8")
    page = _environment().get_template("report.html")
    parts = page.generate(
        sections=sections,
        diff=diff,
        changes=diff
        and {k: list(islice(diff.changes(k), max(1, answers // 5))) for k in diff.claims},
        differing=_differing([section.settings for section in sections]),
        style=(_ASSETS / "report.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with publishing(out) as file:
        file.writelines(part.encode(errors="replace") for part in parts)


def _section(results: Finished, overview: Overview) -> _Section:
    digest, manifest = Digest(results, overview.add), results.run.manifest
    settings = {"input": [Path(path).name for path in manifest.job.input]}
    selection = overview.selection() if results.is_factcheck else {}
    shown = cards.rows_to_show(results, list(selection))
    return _Section(
        digest,
        overview,
        manifest.variant or settings | dotted(manifest.settings),
        shown,
        list(selection.values())[: len(shown)].count("sample"),
        lanes_of(digest.timings) if digest.timings else [],
    )


def _differing(settings: Sequence[dict[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for each in settings for key in each)
    return [key for key in keys if any(each.get(key) != settings[0].get(key) for each in settings)]


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,  # users' text stays text
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"measures": measures, "cards": cards, "rows": rows}
    environment.globals |= {"DOCUMENTS_SHOWN": DOCUMENTS_SHOWN, "ANSWER_CHANGES": ANSWER_CHANGES}
    environment.filters |= {
        "contradicting_documents": contradicting_documents,
        "cell": cell,
        "setting": setting,
        "clip": clip,
        "label": as_label,
        "plain_fields": lambda record: dict(plain_fields(record)),
        "duration": duration,
        "score": lambda value: "–" if value is None else f"{value:.2f}",
        "percent_of": lambda part, whole: round(100 * part / whole, 1) if whole else 0,
    }
    return environment
