"""Rows from JSON Lines, and from JSON: a list of objects, or an object that holds one."""

import itertools
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import orjson

from fr_hpc.records.rows import (
    MAX_DEPTH,
    MAX_RECORD_BYTES,
    BadRow,
    Batch,
    Row,
    batched,
    error_at,
    kind_of,
    plain,
    too_deep,
    too_large,
)
from fr_hpc.records.streams import line_blocks

# Space, byte-order marks left by `cat`, comment lines, and a code fence copied along.
_FILLER = r"(?:[\s\ufeff]++|(?://|```)[^\n]*+)*+"
_SKIP = re.compile(_FILLER)
_SKIP_WITH_COMMA = re.compile(f"{_FILLER},?{_FILLER}")
_SPANS_LINES = re.compile(_FILLER + r"(?:\[|\{ *\n)")
_DIGITS_AS_ZEROS = bytes.maketrans(b"-123456789", b"0" * 10)
_NOT_OPENING = bytes(set(range(256)) - set(b"[{\n"))
_BRACES_AS_BRACKETS = bytes.maketrans(b"{", b"[")


def looks_like_json(head: bytes) -> bool:
    return bool(re.match(_FILLER + r"(?:\{|\[\s*[{\]])", head.decode()))


def json_rows(
    path: Path, pieces: Iterator[bytes], known: Collection[str], *, by_line: bool
) -> Iterator[Batch]:
    """`known` holds the column names, in lower case, that tell a record from a wrapper."""
    head = next(pieces, b"")
    pieces = itertools.chain([head], pieces)
    if by_line and not _SPANS_LINES.match(head.decode()):
        yield from _by_line(path, pieces)
    else:
        yield from batched(_by_value(_Cursor(path, pieces), known))


def _is_ordinary(content: bytes) -> bool:
    """False where an integer may pass 64 bits, which orjson would round, or nesting the limit."""
    if b"[" * (MAX_DEPTH + 1) in content.translate(_BRACES_AS_BRACKETS, _NOT_OPENING):
        return False
    # A look at every fifth byte is quicker, and mostly rules out twenty digits in a row.
    return not (_has_digits(content[::5], 4) and _has_digits(content, 20))


def _has_digits(content: bytes, count: int) -> bool:
    return b"0" * count in content.translate(_DIGITS_AS_ZEROS)


def _by_line(path: Path, pieces: Iterator[bytes]) -> Iterator[Batch]:
    for first, block, lines in line_blocks(path, pieces):
        try:
            rows = list(map(orjson.loads, lines)) if _is_ordinary(block) else []
        except orjson.JSONDecodeError:
            rows = []
        if set(map(type, rows)) == {dict}:
            yield Batch(range(first, first + len(rows)), rows)
            continue
        numbers, rows = [], []
        for number, line in enumerate(lines, first):
            try:
                if (row := _parse_line(line)) is not None:
                    numbers.append(number)
                    rows.append(row)
            except BadRow as problem:
                yield Batch(numbers, rows)  # the caller may want no more than these
                raise error_at(path, number, problem) from None
        yield Batch(numbers, rows)


def _parse_line(line: bytes) -> Row | None:
    if not line:
        return None
    if _is_ordinary(line):
        try:
            return _as_row(orjson.loads(line))
        except orjson.JSONDecodeError:
            pass  # the slower parser also takes NaN and half characters, as Python writes them
    text = line.decode()
    text = text[_end_of(_SKIP, text, 0) :].rstrip().removesuffix(",")
    try:
        return _as_row(plain(json.loads(text, strict=False))) if text else None
    except (ValueError, RecursionError) as error:
        raise _explain(error) from None


def _explain(error: Exception) -> BadRow:
    if isinstance(error, RecursionError):
        return too_deep()
    if not isinstance(error, json.JSONDecodeError):
        return BadRow("a number has thousands of digits. Put it in quotes.")
    near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
    return BadRow(f"not valid JSON: {error.msg.removesuffix(' at')} near {near!r}.")


def _as_row(value: Any) -> Row:
    if not isinstance(value, dict):
        raise BadRow(f'expected an object such as {{"text": "..."}}, not {kind_of(value)}.')
    return value


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


class _Cursor:
    """A place in a JSON text of which only the part in use is held."""

    _decoder = json.JSONDecoder(strict=False)

    def __init__(self, path: Path, pieces: Iterator[bytes]) -> None:
        self.path, self.line = path, 1
        self._pieces, self._text, self._at = pieces, "", 0

    def peek(self, skip: re.Pattern[str] = _SKIP) -> str:
        """Move to the next character that matters, and return it; "" at the end."""
        while (end := _end_of(skip, self._text, self._at)) + 3 > len(self._text) and self._grow():
            pass
        self._move_to(end)
        return self._text[self._at : self._at + 1]

    def step(self) -> None:
        self._move_to(self._at + 1)

    def value(self) -> Any:
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
                if end - self._at > MAX_RECORD_BYTES:
                    raise self._too_large()
                self._move_to(end)
                return value
            except json.JSONDecodeError as error:
                at_end = error.pos + 20 > len(self._text) or error.msg.startswith("Unterminated")
                if not (at_end and self._grow()):
                    self._move_to(error.pos)
                    raise _explain(error) from None
            except (ValueError, RecursionError) as error:
                raise _explain(error) from None

    def _move_to(self, end: int) -> None:
        self.line += self._text.count("\n", self._at, end)
        self._at = end

    def _grow(self) -> bool:
        """Double what is held, so that a long value is parsed only a few times."""
        held = len(self._text) - self._at
        if held > MAX_RECORD_BYTES:
            raise self._too_large()
        more = bytearray()
        for piece in self._pieces:
            more += piece
            if len(more) > min(held, MAX_RECORD_BYTES - held):
                break
        if more:
            self._text, self._at = self._text[self._at :] + more.decode(), 0
        return bool(more)

    @staticmethod
    def _too_large() -> BadRow:
        return BadRow(f"{too_large()} If it holds many records, save them as a list or as JSONL.")


def _by_value(cursor: _Cursor, known: Collection[str]) -> Iterator[tuple[int, Row]]:
    is_first = True
    try:
        while start := cursor.peek(_SKIP_WITH_COMMA):
            for line, value in _items(cursor) if start == "[" else [(cursor.line, cursor.value())]:
                is_whole_file = is_first and start == "{" and not cursor.peek()
                try:
                    row = _as_row(plain(value))
                except BadRow as problem:
                    raise error_at(cursor.path, line, problem) from None
                for inner in _unwrap(row, known) if is_whole_file else [row]:
                    yield line, inner
                is_first = False
    except BadRow as problem:
        raise error_at(cursor.path, cursor.line, problem) from None


def _items(cursor: _Cursor) -> Iterator[tuple[int, Any]]:
    cursor.step()
    while (start := cursor.peek(_SKIP_WITH_COMMA)) != "]":
        if not start:
            raise BadRow("the list is never closed, so the file may be cut short.")
        yield cursor.line, cursor.value()
    cursor.step()


def _unwrap(whole: Row, known: Collection[str]) -> list[Row]:
    """The rows of a file that is one object: by column, by id, under one key, or just itself."""
    values = list(whole.values())
    are_objects = all(isinstance(value, dict) for value in values)
    if any(name.lower() in known for name in whole):
        if are_objects and all(value.keys() == values[0].keys() for value in values):  # pandas
            return [{name: whole[name][index] for name in whole} for index in values[0]]
        if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
            return [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
        return [whole]
    if are_objects:
        return [{"id": key, **row} for key, row in whole.items()]
    lists = [v for v in values if isinstance(v, list) and v and set(map(type, v)) == {dict}]
    return lists[0] if len(lists) == 1 else [whole]
