"""One row a claim, as CSV or Parquet."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from fr_hpc.files import publishing
from fr_hpc.reports.finished import Finished
from fr_hpc.reports.tables import cell, write_csv
from fr_hpc.reports.totals import MAX_FIELDS, as_label, plain_fields
from fr_hpc.tasks.factcheck.rows import ResultRow, verdict_of
from fr_hpc.validation.results import ClaimResult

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


def export_claims(runs: Sequence[Finished], out: Path) -> Counter[str]:
    """Write Parquet or CSV by `out`'s suffix. Returns what the runs' rows add up to."""
    counts, fields = Counter[str](), dict[str, type]()
    for results in runs:
        results.require_factcheck()
        for row in results.rows():
            counts.update(row.counts)
            for name, value in plain_fields(row.input):
                if name in fields or len(fields) < MAX_FIELDS:
                    fields[name] = _common_type(fields.get(name), value)
    columns = _FIRST | _OF_THE_CLAIM | {f"input.{n}": kind for n, kind in fields.items()}
    columns |= _DETAILS | _WHY
    write = _write_parquet if out.suffix.lower() == ".parquet" else write_csv
    with publishing(out) as file:
        write(columns, _claim_rows(runs, fields), file)
    return counts


def _common_type(so_far: type | None, value: Any) -> type:
    kind = str if isinstance(value, int) and abs(value) > 2**53 else type(value)
    kinds = {so_far or kind, kind}
    return kind if len(kinds) == 1 else float if kinds == {int, float} else str


def _claim_rows(runs: Sequence[Finished], fields: dict[str, type]) -> Iterator[list[Any]]:
    for results in runs:
        for row in results.rows():
            given = dict(plain_fields(row.input))
            inputs = [
                as_label(given[name]) if kind is str and name in given else given.get(name)
                for name, kind in fields.items()
            ]
            for number, claim in enumerate(row.claims, 1):
                first = [results.name, str(row.id), row.overall_score, number, verdict_of(claim)]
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


def _write_parquet(columns: dict[str, type], rows: Iterator[list[Any]], file: BinaryIO) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    kinds = {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}
    schema = pa.schema([(name, kinds[kind]) for name, kind in columns.items()])
    with pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        while batch := list(islice(rows, 20_000)):
            writer.write_table(pa.table(list(map(list, zip(*batch, strict=True))), schema=schema))
