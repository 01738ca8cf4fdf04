"""Verdicts at other thresholds or under a fit, from a run's evidence. No model is called."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import orjson

from fr_hpc.errors import SettingsError
from fr_hpc.files import made_from, publishing
from fr_hpc.runs.control.gather import gather, gather_partial
from fr_hpc.runs.state.directory import Run, Summary
from fr_hpc.runs.task import Row, load_task
from fr_hpc.tasks.factcheck.fit import judge_models_of, require_one_judge, weights_version
from fr_hpc.tasks.factcheck.options import FactCheckOptions, read_options
from fr_hpc.tasks.factcheck.summary import UNSEARCHED
from fr_hpc.validation.fit import with_fit
from fr_hpc.validation.results import FactCheckResult
from fr_hpc.validation.settings import VERDICT_SETTINGS
from fr_hpc.validation.verdicts import derive_again


def derive_row(row: Row, settings: FactCheckOptions) -> Row:
    before = FactCheckResult.from_dict(row)
    result = derive_again(before, row["input"]["text"], settings)
    if (settings.stores or settings.corpus) and not settings.stay_within_sources:
        pairs = zip(before.claims, result.claims, strict=True)
        lost = (new for old, new in pairs if old.grounded and not new.grounded)
        if any(all(item.scope != "all" for item in claim.evidence) for claim in lost):
            result.warnings = [*result.warnings, UNSEARCHED]
    return row | result.to_dict()


def _with_overrides(run: Run, overrides: Mapping[str, Any]) -> FactCheckOptions:
    if not load_task(run.job).has_verdicts:
        raise SettingsError(f"--set derives a fact-check's verdicts, but this ran {run.job.task}.")
    valid = sorted(f"factcheck.{key}" for key in (*VERDICT_SETTINGS, "calibration"))
    for key in overrides:
        if key not in valid:
            raise SettingsError(
                f"Changing {key} needs a new run. Gather can set: {', '.join(valid)}."
            )
    changes = {key.removeprefix("factcheck."): value for key, value in overrides.items()}
    if "calibration" in changes:  # its thresholds then replace the run's own
        changes = with_fit(changes)
    job = msgspec.structs.replace(run.job, where="--set")
    settings = read_options(job.with_table("factcheck", **changes))
    if "calibration" in changes and settings.calibration:
        require_one_judge(run)
        settings.calibration.require_made_for(
            judge_models_of(run), lambda m: weights_version(run, m)
        )
    return settings


def derive_results(
    run: Run, overrides: Mapping[str, Any], *, partial: bool = False
) -> tuple[Path, Summary]:
    """Write them beside the originals, under a name that holds the settings."""
    settings, task = _with_overrides(run, overrides), load_task(run.job)
    source = gather_partial(run)[0] if partial else run.results
    if not source.exists():
        gather(run)
    keys = sorted(key.removeprefix("factcheck.") for key in overrides)
    values = msgspec.structs.asdict(settings)
    values["calibration"] = Path(str(overrides.get("factcheck.calibration") or "none")).stem
    label = ",".join(f"{key}={values[key]}".lower() for key in keys)
    target = source.with_name(f"{source.stem}.{label}.jsonl")
    rows = failed = 0
    counts: Counter[str] = Counter()
    with source.open("rb") as lines, made_from([source]), publishing(target) as file:
        for row in map(orjson.loads, lines):
            rows += 1
            if row["status"] == "ok":
                row = derive_row(row, settings)
            else:
                failed += 1
            task.tally(row, counts)
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
    return target, Summary(rows, failed, dict(counts))
