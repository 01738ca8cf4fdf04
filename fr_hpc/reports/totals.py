"""Totals of a run's rows, overall and by input field. Memory does not grow with the run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from fr_hpc.records.names import TURN_OF
from fr_hpc.tasks.factcheck.rows import ResultRow

MAX_FIELDS = 100
MAX_VALUES = 100  # a field with more is grouped only when asked for
MAX_ASKED_VALUES = 2000
_LONGEST_VALUE = 200
_NOT_FOR_GROUPING = {"text", "claims", "contexts", "atoms", TURN_OF}


@dataclass(slots=True)
class Totals:
    counts: Counter[str] = field(default_factory=Counter)  # as in `ResultRow.counts`
    score_sum: float = 0.0

    def add(self, row: ResultRow) -> None:
        counts = self.counts
        for kind, count in row.counts.items():  # quicker than `update`
            counts[kind] += count
        self.score_sum += row.overall_score if row.claims else 0.0

    @property
    def mean(self) -> float | None:
        """Of the answers with a claim. The others score 1.0 for saying nothing."""
        return self.score_sum / scored if (scored := self.counts["with_claims"]) else None


def plain_fields(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The fields that hold one value; those inside an object are named as in `meta.model`."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from plain_fields(value, f"{prefix}{name}.")
        elif not isinstance(value, list | None) and prefix + name not in _NOT_FOR_GROUPING:
            yield prefix + name, value


def as_label(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass
class TotalsByField:
    """Totals by the value of each input field that has few values, and of those `asked` for."""

    asked: Sequence[str] = ()
    by_field: dict[str, dict[str, Totals]] = field(default_factory=dict)
    too_varied: set[str] = field(default_factory=set)

    def add(self, row: ResultRow) -> None:
        for name, value in plain_fields(row.input):
            if name in self.too_varied or (name == "question" and name not in self.asked):
                continue
            if (values := self.by_field.get(name)) is None:
                known = len(self.by_field) + len(self.too_varied)
                if known >= MAX_FIELDS and name not in self.asked:
                    continue
                values = self.by_field[name] = {}
            label = as_label(value)[:_LONGEST_VALUE]
            if label not in values:
                if len(values) < (MAX_ASKED_VALUES if name in self.asked else MAX_VALUES):
                    values[label] = Totals()
                elif name in self.asked:
                    values.setdefault(label := "(all other values)", Totals())
                else:
                    self.too_varied.add(name)
                    del self.by_field[name]
                    continue
            values[label].add(row)

    def tables(self) -> dict[str, list[tuple[str, Totals]]]:
        """Those asked for first, then `model`, then the fewest values; the worst value on top."""

        def worst_first(item: tuple[str, Totals]) -> tuple[bool, float]:
            return item[1].mean is None, item[1].mean or 0.0

        def place(name: str) -> tuple[bool, bool, bool, int]:
            values = len(self.by_field[name])
            return name not in self.asked, "model" not in name.lower(), values == 1, values

        return {
            name: sorted(self.by_field[name].items(), key=worst_first)
            for name in sorted(self.by_field, key=place)
        }
