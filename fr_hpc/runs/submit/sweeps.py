"""A `[sweep]` table, as the settings of each of its variants."""

import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fr_hpc.errors import SettingsError
from fr_hpc.runs.job import dotted
from fr_hpc.runs.job_file import read_table

MAX_VARIANTS = 200
# Variants are cut alike and share one scheduler.
SHARED_KEYS = ("slice_size", "scheduler", "site", "task", "reuse", "only")


def variants_of(file: Path | None, overrides: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every combination, as overrides with dotted keys. A job with no sweep has one, empty."""
    sweep, where = read_table(file, overrides).get("sweep"), file or "Settings"
    if sweep is None:
        return [{}]
    if not isinstance(sweep, dict) or not (choices := dotted(sweep)):
        raise SettingsError(f'{where}: [sweep] needs lines such as "factcheck.top_k" = [3, 5].')
    count = 1
    for key, values in choices.items():
        if key.partition(".")[0] in SHARED_KEYS:
            raise SettingsError(f"{where}: [sweep] can't vary {key}. Submit separate runs.")
        if not isinstance(values, list) or not values:
            raise SettingsError(f"{where}: [sweep] {key} must be a list of values, as in [3, 5].")
        if any(values.count(value) > 1 for value in values):
            raise SettingsError(f"{where}: [sweep] {key} lists a value twice. Remove one.")
        count *= len(values)
    if count > MAX_VARIANTS:
        raise SettingsError(
            f"{where}: [sweep] makes {count:,} variants; the limit is {MAX_VARIANTS}. Split it."
        )
    return [dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())]


def folder_name(number: int, variant: Mapping[str, Any]) -> str:
    """Short enough for a table: a name speaks for itself, while a number needs its key."""
    words = [
        value.rpartition("/")[2][:20] if isinstance(value, str) else f"{key.split('.')[-1]}-{value}"
        for key, value in variant.items()
    ]
    return re.sub(r"[^A-Za-z0-9._]+", "-", "-".join([str(number), *words]))[:60].strip("-.")
