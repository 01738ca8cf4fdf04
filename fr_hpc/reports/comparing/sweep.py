"""The table that ends a sweep: each variant's settings, scores, accuracy and GPU-hours."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fr_hpc.reports.digest import Digest
from fr_hpc.reports.finished import Finished
from fr_hpc.reports.tables import setting, text_table
from fr_hpc.runs.state.directory import Run, open_runs


def sweep_table(path: Path) -> list[dict[str, Any]]:
    """One row a variant, all with the same keys. An unfinished variant has only its settings."""
    rows = [_row(run) for run in open_runs(path)]
    keys = dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row)
    return [{key: row.get(key) for key in keys} for row in rows]


def format_sweep(rows: Sequence[dict[str, Any]]) -> str:
    # A variant goes by its folder's number, since its settings have columns of their own.
    rows = [row | {"run": row["run"].partition("-")[0]} for row in rows]
    # A key with a dot is a setting, which is shown as typed and not rounded.
    cells = [[setting(v) if "." in key else v for key, v in row.items()] for row in rows]
    return text_table([key.removeprefix("factcheck.") for key in rows[0]], cells)


def _row(run: Run) -> dict[str, Any]:
    row = {"run": run.path.name, **run.manifest.variant}
    if not run.results.exists():
        return row
    digest = Digest(Finished(run.path.name, run, run.results))
    counts, accuracy = digest.totals.counts, digest.accuracy
    row |= {"ok": counts["answers"], "errors": counts["errors"]}
    if digest.results.is_factcheck:
        row["mean_score"] = digest.totals.mean
        row |= {verdict: counts[verdict] for verdict in ("grounded", "contradicted", "ungrounded")}
    if accuracy and accuracy.claims:
        row["macro_f1"] = accuracy.claims.macro_f1.value
    if accuracy and accuracy.answers:
        row["balanced_accuracy"] = accuracy.answers.balanced_accuracy.value
    return row | {"gpu_hours": digest.timings.gpu_hours.allocated if digest.timings else None}
