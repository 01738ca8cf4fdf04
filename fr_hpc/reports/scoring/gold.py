"""The gold labels that a record carries, under the user's field names and spellings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from fr_hpc.errors import InputError, SettingsError
from fr_hpc.records.lists import as_list, as_sources
from fr_hpc.records.names import TURN_OF
from fr_hpc.records.rows import BadRow
from fr_hpc.reports.scoring.spans import GoldSpan, claim_labels, read_spans
from fr_hpc.settings import suggest
from fr_hpc.tasks.factcheck.rows import ResultRow

# "unsupported" is for labels that don't tell a contradicted claim from an unrelated one.
CLAIM_LABELS = {
    "supports": "support supported entailment entails grounded s",
    "contradicts": "contradict contradicted contradiction refutes refute refuted",
    "unrelated": "neutral nei not_enough_info noinfo ungrounded",
    "unsupported": "not_supported ns",
}
ANSWER_LABELS = {"hallucinated": "true yes 1", "faithful": "false no 0"}
_NO_LABEL = {"skip": "null none nan"}
# It begins the checksum of a label from `label --uncertain`. A column of its own could be lost.
UNCERTAIN = "uncertain-"


class Labels(NamedTuple):
    claims: list[str | None]
    sources: set[str]
    hallucinated: bool | None
    spans: Sequence[GoldSpan] | None = None  # where they stand in for labels of claims
    is_random: bool = True  # False for the claims that `label --uncertain` picked

    def on(self, row: ResultRow) -> "Labels":
        """With the labels that the spans give to this row's claims."""
        if self.spans is None or not row.ok:
            return self
        try:
            return self._replace(claims=claim_labels(self.spans, row))
        except BadRow as problem:
            raise InputError(f"A gold field of record {row.id!r} {problem}") from None


NO_LABELS = Labels([], set(), None)


def is_hallucinated(claims: Sequence[str | None]) -> bool | None:
    """What the labels of all its claims say of an answer. None where the skipped ones decide."""
    if any(label not in ("supports", None) for label in claims):
        return True
    return False if claims and all(claims) else None


@dataclass(frozen=True)
class Gold:
    """Where the labels are. `a.b` is the field `b` of the object, or of each object, in `a`."""

    labels_field: str = "gold_labels"
    sources_field: str = "gold_sources"
    hallucinated_field: str = "gold_hallucinated"
    spans_field: str = "gold_spans"
    spellings: Mapping[str, str] = field(default_factory=dict)  # the user's word to ours
    encoding: str | None = None  # of the files of labels that aren't Unicode

    def __post_init__(self) -> None:
        meanings = [*CLAIM_LABELS, *ANSWER_LABELS, *_NO_LABEL]
        for meaning in self.spellings.values():
            if meaning not in meanings:
                raise SettingsError(f"Unknown label '{meaning}'. {suggest(meaning, meanings)}")

    @property
    def fields(self) -> tuple[str, ...]:
        return self.labels_field, self.sources_field, self.hallucinated_field, self.spans_field

    def of_row(self, row: ResultRow) -> Labels:
        return self.of(row.id, row.input).on(row) if row.ok else NO_LABELS

    def of(self, id_: Any, record: dict[str, Any]) -> Labels:
        if self._outer_names.isdisjoint(map(str.lower, record)):  # as in most large runs
            return NO_LABELS
        if TURN_OF in record:  # labels under the user's own names were copied from the last turn
            record = {name: value for name, value in record.items() if name.startswith("gold_")}
        labels, sources, answer, marked = (_find(record, name) for name in self.fields)
        if labels is None and self.labels_field == Gold.labels_field:
            labels = _find(record, "atoms.label")  # FactReasoner's
        try:
            claims = [self._read(label, "claim") for label in as_list(labels, split=True)]
            verdict = self._read(answer, "answer")
            hallucinated = None if verdict is None else verdict == "hallucinated"
            spans = None if any(claims) else read_spans(marked)
            if spans is not None and hallucinated is None:
                hallucinated = bool(spans)
            if hallucinated and not spans:  # the fault may lie in any claim
                spans = None
            is_random = not str(record.get("checksum")).startswith(UNCERTAIN)
            ids = set(as_sources(sources, split=True))
            return Labels(claims, ids, hallucinated if is_random else None, spans, is_random)
        except BadRow as problem:
            raise InputError(f"A gold field of record {id_!r} {problem}") from None

    def _read(self, label: Any, kind: str) -> str | None:
        if label is None or label == "":
            return None
        meaning = self._meanings[kind].get(_fold(label))
        if meaning is None:
            ours = "|".join([*(CLAIM_LABELS if kind == "claim" else ANSWER_LABELS), *_NO_LABEL])
            raise BadRow(
                f"has the unknown {kind} label {label!r}. Say what it means with "
                f"--label '{label}=MEANING' (in eval, compare or calibrate), where "
                f"MEANING is {ours}."
            )
        return None if meaning == "skip" else meaning

    @cached_property
    def _outer_names(self) -> set[str]:
        names = [name.lower() for name in self.fields]
        return {"atoms", *names, *(name.partition(".")[0] for name in names)}

    @cached_property
    def _meanings(self) -> dict[str, dict[str, str]]:
        tables = {"claim": CLAIM_LABELS | _NO_LABEL, "answer": ANSWER_LABELS | _NO_LABEL}
        return {
            kind: {word: ours for ours, words in table.items() for word in [ours, *words.split()]}
            | {_fold(word): ours for word, ours in self.spellings.items() if ours in table}
            for kind, table in tables.items()
        }


def _fold(label: Any) -> str:
    return re.sub(r"(?<=\w)[\s-]+", "_", str(label).strip().lower()).removesuffix(".0")


def _find(value: Any, name: str) -> Any:
    if isinstance(value, list):
        return [_find(item, name) for item in value]
    if not isinstance(value, dict):
        return None
    if name in value:
        return value[name]
    for key in value:
        if key.lower() == name.lower():
            return value[key]
    outer, dot, inner = name.partition(".")
    return _find(_find(value, outer), inner) if dot else None
