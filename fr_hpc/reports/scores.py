"""Totals of a run's rows, overall and by input field. Memory does not grow with the run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from fr_hpc.records.names import TURN_OF
from fr_hpc.reports.finished import Row

BINS = 10
MAX_FIELDS = 100
MAX_VALUES = 100  # a field with more is grouped only when asked for
MAX_ASKED_VALUES = 2000
_LONGEST_VALUE = 200
_NOT_FOR_GROUPING = {"text", "claims", "contexts", "atoms", TURN_OF}


@dataclass(slots=True)
class Scores:
    answers: int = 0  # error rows are not among them, nor in any score
    errors: int = 0
    grounded: int = 0
    contradicted: int = 0
    ungrounded: int = 0
    with_contradiction: int = 0
    without_claims: int = 0
    score_sum: float = 0.0

    @classmethod
    def of(cls, row: Row) -> "Scores":
        if row["status"] != "ok":
            return cls(errors=1)
        claims = row["claims"]
        grounded = sum(claim["grounded"] for claim in claims)
        contradicted = sum(claim["contradiction"] for claim in claims)
        rest = len(claims) - grounded - contradicted
        return cls(
            1, 0, grounded, contradicted, rest, contradicted > 0, not claims, row["overall_score"]
        )

    def add(self, other: "Scores") -> None:
        self.answers += other.answers
        self.errors += other.errors
        self.grounded += other.grounded
        self.contradicted += other.contradicted
        self.ungrounded += other.ungrounded
        self.with_contradiction += other.with_contradiction
        self.without_claims += other.without_claims
        self.score_sum += other.score_sum

    @property
    def claims(self) -> int:
        return self.grounded + self.contradicted + self.ungrounded

    @property
    def mean(self) -> float | None:
        return self.score_sum / self.answers if self.answers else None


def plain_fields(record: Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The fields that hold one value; those inside an object are named as in `meta.model`."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from plain_fields(value, f"{prefix}{name}.")
        elif not isinstance(value, list | None) and prefix + name not in _NOT_FOR_GROUPING:
            yield prefix + name, value


def as_label(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass
class Groups:
    """Scores by the value of each input field that has few values, and of those `asked` for."""

    asked: Sequence[str] = ()
    by_field: dict[str, dict[str, Scores]] = field(default_factory=dict)
    too_varied: set[str] = field(default_factory=set)

    def add(self, record: Row, scores: Scores) -> None:
        for name, value in plain_fields(record):
            if name in self.too_varied:
                continue
            if (values := self.by_field.get(name)) is None:
                known = len(self.by_field) + len(self.too_varied)
                if known >= MAX_FIELDS and name not in self.asked:
                    continue
                values = self.by_field[name] = {}
            label = as_label(value)[:_LONGEST_VALUE]
            if label not in values:
                if len(values) < (MAX_ASKED_VALUES if name in self.asked else MAX_VALUES):
                    values[label] = Scores()
                elif name in self.asked:
                    values.setdefault(label := "(all other values)", Scores())
                else:
                    self.too_varied.add(name)
                    del self.by_field[name]
                    continue
            values[label].add(scores)

    def tables(self) -> dict[str, list[tuple[str, Scores]]]:
        """Those asked for first, then `model`, then the fewest values; the worst value on top."""

        def place(name: str) -> tuple[bool, bool, bool, int]:
            values = len(self.by_field[name])
            return name not in self.asked, "model" not in name.lower(), values == 1, values

        return {
            name: sorted(self.by_field[name].items(), key=lambda item: item[1].mean or 0.0)
            for name in sorted(self.by_field, key=place)
        }
