"""Rows from JSON Lines, and from JSON: a list of objects, or an object that holds one."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import json_stream
import orjson

from fr_hpc.errors import InputError
from fr_hpc.records.chats import is_chat
from fr_hpc.records.names import Wanted
from fr_hpc.records.rows import (
    MAX_DEPTH,
    MAX_RECORD_BYTES,
    MAX_WHOLE_FILE_BYTES,
    BadRow,
    JsonObject,
    NumberedRows,
    RowBatches,
    check_size,
    in_batches,
    kind_of,
    plain,
)
from fr_hpc.records.streams import cut_after
from fr_hpc.records.wrappers import rows_in

# What may stand between records: also byte-order marks left by `cat`, comments and a code fence.
_FILLER = rb"(?:[\s,]++|\xef\xbb\xbf|(?://|```).*+)*+"
_BETWEEN, _WITHIN = re.compile(_FILLER + rb"(.?)"), re.compile(rb"(\n?[^\n}]*+\}?)")
_AS_A_LIST = "If it holds many records, save them as a list or as JSONL."
_SURROGATES = re.compile(rb"\\\\|(?:\\u[dD][89a-fA-F]\w\w)+")
_DIGITS_AS_ZEROS = bytes.maketrans(b"-123456789", b"0" * 10)
_BRACKETS_ONLY = bytes.maketrans(b"{", b"["), bytes(set(range(256)) - set(b"[{\n"))

looks_like_json = re.compile(_FILLER + rb"(?:\{|\[\s*[{\]])").match
spans_lines = re.compile(_FILLER + rb"(?:\[|\{ *\n)").match


def jsonl_rows(path: Path, pieces: Iterator[bytes]) -> RowBatches:
    for first, lines in cut_after(b"\n", path, pieces):
        if rows := _read_quickly(lines):
            yield range(first, first + len(rows)), rows
        else:
            yield from in_batches(_read_leniently(path, first, lines))


def _read_quickly(lines: list[bytes]) -> list[JsonObject]:
    """The rows, if every line is an ordinary object; otherwise none."""
    try:
        rows = list(map(orjson.loads, lines))
        kinds = set(map(type, chain.from_iterable(map(dict.values, rows))))
    except (orjson.JSONDecodeError, TypeError):
        return []
    if kinds.isdisjoint((float, list, dict)):
        return rows
    # orjson would round an integer past 64 bits. Every fifth byte mostly rules out 20 digits.
    block = b"".join(lines)
    may_round = all(b"0" * (20 // n) in block[::n].translate(_DIGITS_AS_ZEROS) for n in (5, 1))
    return [] if may_round or b"[" * (MAX_DEPTH + 1) in block.translate(*_BRACKETS_ONLY) else rows


def _read_leniently(path: Path, first: int, lines: list[bytes]) -> NumberedRows:
    """Python's parser also takes NaN and half characters, as Python writes them."""
    for number, line in enumerate(lines, first):
        try:
            if text := re.sub(b"^" + _FILLER, b"", line).rstrip().removesuffix(b","):
                yield number, _as_row(json.loads(text, strict=False))
        except (BadRow, ValueError, RecursionError) as error:
            raise _explained(error).at(path, number) from None


def json_rows(path: Path, pieces: Iterator[bytes], wanted: Wanted) -> NumberedRows:
    stream = _Stream(path, pieces)
    rows = stream.rows()
    first = list(islice(rows, 1))
    if first and not stream.in_list and len(first := first + list(islice(rows, 1))) == 1:
        [(line, whole)] = first
        try:
            first = [(line, row) for row in rows_in(whole, wanted)]
        except BadRow as problem:
            raise problem.at(path, line) from None
    yield from chain(first, rows)


class _Stream:
    """Feeds json_stream up to each line end or brace, so that we know where it is."""

    def __init__(self, path: Path, pieces: Iterator[bytes]) -> None:
        self.path, self.pieces, self.line = path, pieces, 1
        self.in_list = self.in_record = False
        self.failure: Exception | None = None  # the parser would bury it in an error of its own

    def rows(self) -> NumberedRows:
        try:
            for value in json_stream.load_many(self._feed(), buffering=2**16, correct_cursor=False):
                self.in_list = isinstance(value, json_stream.base.StreamingJSONList)
                for item in value if self.in_list else [value]:
                    start, self.in_record = self.line, True
                    row, self.in_record = _as_row(_built(item)), False
                    yield start, row
        except (BadRow, ValueError, OSError) as error:
            raise self.failure or _explained(error).at(self.path, self.line) from None

    def _feed(self) -> Iterator[bytes]:
        size = 0
        try:
            for _, (block,) in cut_after(b"}", self.path, self.pieces):
                # The parser refuses half of a surrogate pair, as a cut-off emoji leaves.
                block, at = _SURROGATES.sub(_without_halves, block), 0
                while step := at < len(block) and self._pattern().match(block, at):
                    self.line += step[0].count(b"\n")
                    at, size = step.end(), size + len(step[0]) if self.in_record else 0
                    limit = MAX_RECORD_BYTES if self.in_list else MAX_WHOLE_FILE_BYTES
                    check_size(self.path, self.line, size, _AS_A_LIST, limit=limit)
                    yield step[1] or b" "
        except InputError as error:
            self.failure = error
            raise

    def _pattern(self) -> re.Pattern[bytes]:
        return _WITHIN if self.in_record else _BETWEEN


def _built(value: Any, depth: int = 1) -> Any:
    """The whole of a streamed value. Any parser would let a repeated key replace the first."""
    if not isinstance(value, json_stream.base.StreamingJSONBase):
        return value
    if depth > MAX_DEPTH:
        raise BadRow(f"this record is nested past the limit of {MAX_DEPTH} levels.")
    if isinstance(value, json_stream.base.StreamingJSONList):
        return [_built(item, depth + 1) for item in value]
    built: JsonObject = {}
    for key, streamed in value.items():
        item = _built(streamed, depth + 1)
        if key in built and (built[key] != item or isinstance(item, dict)):
            raise BadRow(f"duplicate id or field {key!r} in one object. Rename or remove one.")
        built[key] = item
    return built


def _without_halves(escapes: re.Match[bytes]) -> bytes:
    return orjson.dumps(plain(json.loads(b'"%s"' % escapes[0])))[1:-1]


def _explained(error: Exception) -> BadRow:
    if isinstance(error, BadRow):
        return error
    if isinstance(error, json.JSONDecodeError):
        near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
        return BadRow(f"not valid JSON: {error.msg.removesuffix(' at')} near {near!r}.")
    return BadRow(f"not valid JSON, or cut short: {str(error).partition(' at index')[0]}.")


def _as_row(value: Any) -> JsonObject:
    if isinstance(value, list) and is_chat(value):
        value = {"messages": value}
    if not isinstance(value, dict):
        raise BadRow(f'expected an object such as {{"text": "..."}}, not {kind_of(value)}.')
    return plain(value)  # type: ignore[no-any-return]
