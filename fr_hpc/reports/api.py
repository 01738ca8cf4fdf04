"""Finished runs for Python programs: what `report`, `eval`, `compare` and `diff` give."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fr_hpc.records.reading import log_note
from fr_hpc.reports.comparing.figures import compare_runs
from fr_hpc.reports.diffing.changes import RunDiff
from fr_hpc.reports.exports.claims import Export
from fr_hpc.reports.finished import Finished, open_finished, open_one
from fr_hpc.reports.scoring.evaluation import evaluate_runs
from fr_hpc.reports.scoring.gold import Gold
from fr_hpc.settings import as_data

if TYPE_CHECKING:
    import pyarrow

Paths = str | Path | Sequence[str | Path]


def claims(run: Paths, *more: Paths) -> "pyarrow.Table":
    """A row a claim, as `frhpc report --out claims.parquet` writes it."""
    return Export(_open(run, *more)).batches().read_all()


def evaluate(run: Paths, *more: Paths, labels: Paths = (), **gold: Any) -> Any:
    """What `frhpc eval --json` prints: a dict, or a list of them for a sweep or several runs.

    `gold` takes `labels_field`, `sources_field`, `hallucinated_field`, `spans_field`, `spellings`
    and `encoding`.
    """
    return as_data(evaluate_runs(_paths(run, *more), _paths(labels), Gold(**gold), _warn).to_json())


def compare(
    run: Paths, *more: Paths, by: str | Sequence[str] = (), labels: Paths = (), **gold: Any
) -> Any:
    """What `frhpc compare --json` prints. `gold` is as for `evaluate`."""
    fields = [by] if isinstance(by, str) else by
    return as_data(compare_runs(_open(run, *more), fields, _paths(labels), Gold(**gold)))


def diff(old: str | Path, new: str | Path) -> dict[str, Any]:
    """What `frhpc diff --json` prints."""
    found = RunDiff(open_one(Path(old)), open_one(Path(new)))
    return found.summary() | {"changes": [change.to_dict() for change in found.changes()]}


def _paths(*given: Paths) -> list[Path]:
    return [Path(p) for each in given for p in ([each] if isinstance(each, str | Path) else each)]


def _open(*runs: Paths) -> list[Finished]:
    return open_finished(_paths(*runs), _warn)


def _warn(message: str) -> None:
    log_note(f"Warning: {message.removeprefix('Warning: ')}")
