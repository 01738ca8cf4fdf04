"""One row a claim, as CSV or Parquet."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from fr_hpc.files import publishing
from fr_hpc.reports.finished import Finished, Row, deciding_evidence, verdict_of
from fr_hpc.reports.scores import MAX_FIELDS, Scores, as_label, plain_fields
from fr_hpc.reports.tables import cell

_OF_THE_ANSWER = {"run": str, "id": str, "overall_score": float}
_OF_THE_CLAIM = {
    "claim_number": int,
    "verdict": str,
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
_FORMULA = re.compile(r"[\t\r\n]|[\s\0]*[-=+@＝＋－＠]")


def export_claims(runs: Sequence[Finished], out: Path) -> Scores:
    """Write Parquet or CSV by `out`'s suffix. Returns what the runs' rows add up to."""
    totals, fields = Scores(), dict[str, type]()
    for results in runs:
        results.require_factcheck()
        for row in results.rows():
            totals.add(Scores.of(row))
            for name, value in plain_fields(row.get("input", {})):
                if name in fields or len(fields) < MAX_FIELDS:
                    fields[name] = _common_type(fields.get(name), value)
    columns = _OF_THE_ANSWER | _OF_THE_CLAIM | {f"input.{n}": kind for n, kind in fields.items()}
    columns |= _DETAILS  # last, so that the released columns keep their places
    write = _write_parquet if out.suffix.lower() == ".parquet" else write_csv
    with publishing(out) as file:
        write(columns, _claim_rows(runs, fields), file)
    return totals


def _common_type(so_far: type | None, value: Any) -> type:
    kind = str if isinstance(value, int) and abs(value) > 2**53 else type(value)
    kinds = {so_far or kind, kind}
    return kind if len(kinds) == 1 else float if kinds == {int, float} else str


def _claim_rows(runs: Sequence[Finished], fields: dict[str, type]) -> Iterator[list[Any]]:
    for results in runs:
        for row in results.rows():
            if row["status"] != "ok":
                continue
            given = dict(plain_fields(row.get("input", {})))
            inputs = [
                as_label(given[name]) if kind is str and name in given else given.get(name)
                for name, kind in fields.items()
            ]
            answer = [results.name, str(row["id"]), row["overall_score"]]
            for number, claim in enumerate(row["claims"], 1):
                claim |= {"claim_number": number, "verdict": verdict_of(claim)}
                yield [*answer, *map(claim.get, _OF_THE_CLAIM), *inputs, *_details(claim, row)]


def _details(claim: Row, row: Row) -> list[Any]:
    evidence = deciding_evidence(claim) if claim["source_id"] is not None else {}
    unchecked = [[*part["span"], part["reason"]] for part in row.get("unchecked", ())]
    lists = claim.get("cited"), evidence.get("excerpt_spans"), unchecked
    cited, spans, parts = (cell(each) if each else None for each in lists)
    return [claim.get("miscited", False), cited, evidence.get("judge"), spans, parts]


def write_csv(columns: Iterable[str], rows: Iterable[list[Any]], file: BinaryIO) -> None:
    # Without the byte-order mark, Excel reads UTF-8 as the local code page.
    csv.writer(codecs.getwriter("utf-8-sig")(file)).writerow(columns)
    writer = csv.writer(codecs.getwriter("utf-8")(file), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_as_plain_cell, row) for row in rows)


def _as_plain_cell(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, even in quotes, but not after a '."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _write_parquet(columns: dict[str, type], rows: Iterator[list[Any]], file: BinaryIO) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    kinds = {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_()}
    schema = pa.schema([(name, kinds[kind]) for name, kind in columns.items()])
    with pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        while batch := list(islice(rows, 20_000)):
            writer.write_table(pa.table(list(map(list, zip(*batch, strict=True))), schema=schema))
