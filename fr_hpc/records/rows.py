"""What every format's reader gives: plain JSON objects, within the stated limits."""

import base64
import datetime
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from fr_hpc.errors import InputError

MAX_RECORD_BYTES = 32 * 2**20
MAX_WHOLE_FILE_BYTES = 256 * 2**20  # for one that can't be read a record at a time
MAX_DEPTH = 100
TOO_DEEP = f"this record is nested past the limit of {MAX_DEPTH} levels."

JsonObject = dict[str, Any]
Note = Callable[[str], None]
# Each with the line on which it starts; in Parquet, its number.
NumberedRows = Iterator[tuple[int, JsonObject]]
RowBatches = Iterator[tuple[Sequence[int], Sequence[JsonObject]]]  # the numbers, and the rows
_BATCH_ROWS = 512


class OuterFields(JsonObject):
    """What a JSON file holds beside its list of documents. It is a document too."""


class BadRow(Exception):
    """What is wrong with one row. Whoever knows the file and the line adds them with `at`."""

    def at(self, path: Path, number: int, unit: str = "line") -> InputError:
        return InputError(f"{path}, {unit} {number}: {self}")


def check_size(
    path: Path,
    line: int,
    size: int,
    advice: str = "",
    unit: str = "line",
    limit: int = MAX_RECORD_BYTES,
) -> None:
    if size > limit:
        problem = f"this record is over the limit of {limit >> 20} MB. Split it."
        raise BadRow(f"{problem} {advice}".strip()).at(path, line, unit)


def in_batches(numbered: NumberedRows) -> RowBatches:
    """The rows before an error still come out, since the caller may want no more than those."""
    for first in numbered:
        batch = [first]
        try:
            batch.extend(islice(numbered, _BATCH_ROWS - 1))
        except InputError:
            yield [number for number, _ in batch], [row for _, row in batch]
            raise
        yield [number for number, _ in batch], [row for _, row in batch]


def kind_of(value: Any) -> str:
    kinds = {dict: "an object", list: "a list", str: "text", bool: "true or false"}
    return "null" if value is None else kinds.get(type(value), "a number")


def plain(value: Any, depth: int = 1) -> Any:
    """The nearest value that JSON can hold, and that every reader of it reads back the same."""
    if isinstance(value, str):
        # Half of a surrogate pair, as a cut-off emoji leaves, can't be written as UTF-8.
        if value.isascii():
            return value
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if value is None or isinstance(value, int):
        return value if value is None or -(2**63) <= value < 2**64 else str(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict | list | tuple):
        if depth > MAX_DEPTH:
            raise BadRow(TOO_DEEP)
        if isinstance(value, dict):
            return {plain(str(key)): plain(item, depth + 1) for key, item in value.items()}
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)
