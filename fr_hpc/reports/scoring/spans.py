"""An answer's `gold_spans`, which mark its unfounded words, as labels of its claims."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from fr_hpc.records.lists import as_list
from fr_hpc.records.rows import BadRow
from fr_hpc.tasks.factcheck.rows import ResultRow

_TYPE_FIELDS = ("kind", "type", "label_type", "category", "label")
_TYPES = {
    "contradicts": r"(evident.|subtle.)?conflict|contradict(s|ed|ion)?",
    "unrelated": r"(evident.|subtle.)?baseless(.info)?|unrelated|unsupported.addition",
}


class GoldSpan(NamedTuple):
    start: int
    end: int
    text: str | None
    label: str


def read_spans(value: Any) -> list[GoldSpan] | None:
    """None where the answer was not marked, which an empty list is not."""
    return None if value in (None, "") else [_span(item) for item in as_list(value, split=True)]


def _span(item: Any) -> GoldSpan:
    match item:
        case [int(start), int(end)]:
            return GoldSpan(start, end, None, "unsupported")
        case {"start": int(start), "end": int(end)}:
            types = [str(item.get(name)).lower() for name in _TYPE_FIELDS]
            labels = (k for k, words in _TYPES.items() for t in types if re.fullmatch(words, t))
            return GoldSpan(start, end, item.get("text"), next(labels, "unsupported"))
    raise BadRow(
        f'has the span {item!r:.80}. Give a list of {{"start": 4, "end": 9}} or of [4, 9], '
        "or name the field that has them with --spans-field."
    )


def claim_labels(spans: Sequence[GoldSpan], row: ResultRow) -> list[str | None]:
    for start, end, text, _ in spans:
        if not 0 <= start < end <= len(row.text):
            problem = f"is no stretch of the answer's {len(row.text):,} characters"
        elif text not in (None, row.text[start:end]):
            problem = f"says {text!r:.60}, but the answer has {row.text[start:end]!r:.60} there"
        else:
            continue
        raise BadRow(
            f"has a span from {start} to {end} that {problem}. Count the characters of `text` in "
            "the run's input.jsonl from 0, and leave out the one at `end`."
        )
    return [_label(spans, claim.span) for claim in row.claims]


def _label(spans: Sequence[GoldSpan], claim: tuple[int, int] | None) -> str | None:
    if claim is None:
        return None if spans else "supports"
    met = {span.label for span in spans if span.start < claim[1] and claim[0] < span.end}
    return next((k for k in ("contradicts", "unsupported", "unrelated") if k in met), "supports")
