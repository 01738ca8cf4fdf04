"""Tables as CSV, and as plain text, which reads the same in a terminal, a pipe and a log."""

import codecs
import csv
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

_FORMULA = re.compile(r"[\t\r\n]|[\s\0]*[-=+@＝＋－＠]")


def cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def setting(value: Any) -> str:
    """As the user typed it: a threshold of 0.0001 is not rounded like a score."""
    return str(value) if isinstance(value, float) else cell(value)


def clip(text: str, chars: int) -> str:
    return text if len(text) <= chars else text[:chars] + " […]"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.{0 if seconds >= 10 else 1}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def text_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Columns of numbers stand to the right, all others to the left."""
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    for at in range(len(header)):
        width = max(len(line[at]) for line in lines)
        is_numeric = all(type(row[at]) in (int, float, type(None)) for row in rows)
        for line in lines:
            line[at] = line[at].rjust(width) if is_numeric else line[at].ljust(width)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def write_csv(columns: Iterable[str], rows: Iterable[list[Any]], file: BinaryIO) -> None:
    # Without the byte-order mark, Excel reads UTF-8 as the local code page.
    csv.writer(codecs.getwriter("utf-8-sig")(file)).writerow(columns)
    writer = csv.writer(codecs.getwriter("utf-8")(file), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_as_plain_cell, row) for row in rows)


def _as_plain_cell(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, even in quotes, but not after a '."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
