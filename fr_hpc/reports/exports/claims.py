"""One row a claim or an answer, as CSV, Parquet or Arrow."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fr_hpc.files import publishing
from fr_hpc.reports.finished import Finished
from fr_hpc.reports.tables import cell, write_csv
from fr_hpc.reports.totals import MAX_FIELDS, as_label, plain_fields
from fr_hpc.tasks.factcheck.rows import VERDICTS, ResultRow, verdict_of
from fr_hpc.validation.results import ClaimResult

if TYPE_CHECKING:
    import pyarrow

_FIRST = {"run": str, "id": str, "overall_score": float, "claim_number": int, "verdict": str}
_OF_THE_CLAIM = {
    "claim": str,
    "confidence": float,
    "polarity": str,
    "disputed": bool,
    "source_id": str,
    "database_name": str,
    "source_excerpt": str,
    "similarity": float,
    "original_sentence": str,
}
# Lists are written as JSON.
_DETAILS = {"miscited": bool, "cited": str, "judge": str, "excerpt_spans": str, "unchecked": str}
_WHY = dict.fromkeys(
    ["reason", "unsupported_spans", "unsupported_words", "source_place", "scope", "diagnosis"], str
) | {"abstained": bool}
_OF_THE_ANSWER = {"run": str, "id": str, "error": str, "overall_score": float, "abstained": bool}
_COUNTS = dict.fromkeys(["claims", *VERDICTS], int)
_PASSAGE = dict.fromkeys(["text", "best_passage", "best_passage_source", "best_passage_place"], str)


class Export:
    """The columns and rows of a table `per` claim or answer. `counts` adds up the runs."""

    def __init__(self, runs: Sequence[Finished], per: str = "claim") -> None:
        self.counts, fields = Counter[str](), dict[str, type]()
        for results in runs:
            results.require_factcheck()
            for row in results.rows():
                self.counts.update(row.counts)
                for name, value in plain_fields(row.input):
                    if name in fields or len(fields) < MAX_FIELDS:
                        fields[name] = _common_type(fields.get(name), value)
        inputs = {f"input.{name}": kind for name, kind in fields.items()}
        if per == "claim":
            self._columns = _FIRST | _OF_THE_CLAIM | inputs | _DETAILS | _WHY
        else:
            self._columns = _OF_THE_ANSWER | _COUNTS | _PASSAGE | inputs
        lines = _claim_lines if per == "claim" else _answer_lines
        self._rows = (
            line
            for results in runs
            for row in results.rows()
            for line in lines(results.name, row, _inputs(row, fields))
        )

    def write(self, out: Path) -> None:
        """Parquet or CSV, by the suffix."""
        with publishing(out) as file:
            if out.suffix.lower() != ".parquet":
                write_csv(self._columns, self._rows, file)
                return
            from pyarrow.parquet import ParquetWriter

            batches = self.batches()
            with ParquetWriter(file, batches.schema, compression="zstd") as writer:
                for batch in batches:
                    writer.write_batch(batch)

    def batches(self) -> "pyarrow.RecordBatchReader":
        import pyarrow as pa

        kinds = {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}
        schema = pa.schema([(name, kinds[kind]) for name, kind in self._columns.items()])
        parts = iter(lambda: list(islice(self._rows, 20_000)), [])
        columns = (list(map(list, zip(*part, strict=True))) for part in parts)
        return pa.RecordBatchReader.from_batches(
            schema, (pa.record_batch(c, schema=schema) for c in columns)
        )


def _common_type(so_far: type | None, value: Any) -> type:
    kind = str if isinstance(value, int) and abs(value) > 2**53 else type(value)
    kinds = {so_far or kind, kind}
    return kind if len(kinds) == 1 else float if kinds == {int, float} else str


def _inputs(row: ResultRow, fields: dict[str, type]) -> list[Any]:
    given = dict(plain_fields(row.input))
    return [
        as_label(given[name]) if kind is str and name in given else given.get(name)
        for name, kind in fields.items()
    ]


def _answer_lines(run: str, row: ResultRow, inputs: list[Any]) -> Iterator[list[Any]]:
    """An error has no counts, and an answer with no claim no score."""
    first = [run, str(row.id), row.error, row.overall_score if row.claims else None, row.abstained]
    counts = [row.counts[name] if row.ok else None for name in _COUNTS]
    passage = [b.excerpt, b.source_id, b.place] if (b := row.best_passage) else [None] * 3
    yield [*first, *counts, row.text, *passage, *inputs]


def _claim_lines(run: str, row: ResultRow, inputs: list[Any]) -> Iterator[list[Any]]:
    for number, claim in enumerate(row.claims, 1):
        first = [run, str(row.id), row.overall_score, number, verdict_of(claim)]
        own = [getattr(claim, name) for name in _OF_THE_CLAIM]
        yield [*first, *own, *inputs, *_details(claim, row), *_why(claim, row)]


def _details(claim: ClaimResult, row: ResultRow) -> list[Any]:
    deciding = claim.closest if claim.source_id is not None else None
    unchecked = [[*part.span, part.reason] for part in row.unchecked]
    lists = claim.cited, deciding and deciding.excerpt_spans, unchecked
    cited, spans, parts = map(_as_json, lists)
    return [claim.miscited, cited, deciding and deciding.judge, spans, parts]


def _why(claim: ClaimResult, row: ResultRow) -> list[Any]:
    spans, words = _as_json(claim.unsupported_spans), _as_json(row.faulty_words(claim))
    diagnosis = row.diagnosis_of(claim)
    return [claim.reason, spans, words, claim.source_place, claim.scope, diagnosis, row.abstained]


def _as_json(items: Any) -> str | None:
    return cell(items) if items else None
