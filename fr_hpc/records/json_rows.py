"""Rows from JSON Lines, and from JSON: a list of objects, or an object that holds one."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import orjson

from fr_hpc.errors import InputError
from fr_hpc.records.chats import is_chat
from fr_hpc.records.names import Wanted
from fr_hpc.records.rows import (
    MAX_DEPTH,
    MAX_RECORD_BYTES,
    MAX_WHOLE_FILE_BYTES,
    TOO_DEEP,
    BadRow,
    JsonObject,
    NumberedRows,
    RowBatches,
    check_size,
    in_batches,
    kind_of,
    plain,
)
from fr_hpc.records.streams import PIECE_BYTES, whole_lines
from fr_hpc.records.wrappers import rows_in

# What may stand between records: also byte-order marks left by `cat`, comments and a code fence.
_FILLER = re.compile(r"(?:[\s,\ufeff]++|(?://|```).*+)++")
_AS_A_LIST = "If it holds many records, save them as a list or as JSONL."
_DIGITS_AS_ZEROS = bytes.maketrans(b"-123456789", b"0" * 10)
_BRACKETS_ONLY = bytes.maketrans(b"{", b"["), bytes(set(range(256)) - set(b"[{\n"))


def looks_like_json(head: str) -> bool:
    return bool(re.match(r"\{|\[\s*[{\]]", head[_after_filler(head) :]))


def spans_lines(head: str) -> bool:
    is_open = re.match(r"\[|\{ *\n", head[_after_filler(head) :])
    return bool(is_open) and not is_chat(head.partition("\n")[0])


def jsonl_rows(path: Path, pieces: Iterator[bytes]) -> RowBatches:
    for first, lines in whole_lines(path, pieces):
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
    for number, line in enumerate(map(bytes.decode, lines), first):
        try:
            if text := line[_after_filler(line) :].rstrip().removesuffix(","):
                yield number, _as_row(json.loads(text, strict=False))
        except (BadRow, ValueError, RecursionError) as error:
            raise _explained(error).at(path, number) from None


def json_rows(path: Path, pieces: Iterator[bytes], wanted: Wanted) -> NumberedRows:
    stream = _Stream(path, pieces)
    try:
        rows = stream.rows()
        first = list(islice(rows, 1))
        if first and not stream.in_list and len(first := first + list(islice(rows, 1))) == 1:
            [(stream.line, whole)] = first
            first = [(stream.line, row) for row in rows_in(whole, wanted)]
        yield from chain(first, rows)
    except InputError:
        raise
    except (BadRow, ValueError, RecursionError) as error:
        raise _explained(error).at(path, stream.line) from None


class _Stream:
    """The items of a list, or objects one after another. Only the present one is held."""

    def __init__(self, path: Path, pieces: Iterator[bytes]) -> None:
        self.path, self.pieces, self.line, self.in_list = path, pieces, 1, False

    def rows(self) -> NumberedRows:
        decoder = json.JSONDecoder(object_pairs_hook=_with_each_key_once, strict=False)
        text, at = "", 0
        while True:
            start = _after_filler(text, at)
            try:
                is_bracket = text.startswith("]" if self.in_list else "[", start)
                value, end = (None, start + 1) if is_bracket else decoder.raw_decode(text, start)
            except json.JSONDecodeError as error:
                self._check_size(len(text) - at)
                if _may_go_on(error) and (more := self._read(len(text) - at)):
                    text, at = text[at:] + more, 0
                    continue
                if start == len(text) and not self.in_list:
                    return
                self.line += text.count("\n", at, error.pos)
                raise
            self.line += text.count("\n", at, start)
            self._check_size(end - start)
            if is_bracket:
                self.in_list = not self.in_list
            else:
                yield self.line, _as_row(value)
            self.line, at = self.line + text.count("\n", start, end), end

    def _read(self, size: int) -> str:
        """As much again as is held, so that a long record is parsed only a few times."""
        return b"".join(islice(self.pieces, size // PIECE_BYTES + 1)).decode()

    def _check_size(self, size: int) -> None:
        limit = MAX_RECORD_BYTES if self.in_list else MAX_WHOLE_FILE_BYTES
        check_size(self.path, self.line, size, _AS_A_LIST, limit=limit)


def _after_filler(text: str, at: int = 0) -> int:
    return found.end() if (found := _FILLER.match(text, at)) else at


def _may_go_on(error: json.JSONDecodeError) -> bool:
    """Whether the text only ends too soon, perhaps within a word such as -Infinity."""
    return error.msg.startswith("Unterminated") or len(error.doc) - error.pos < 10


def _with_each_key_once(pairs: list[tuple[str, Any]]) -> JsonObject:
    """Any parser would let a repeated key replace the first."""
    built: JsonObject = {}
    for key, item in pairs:
        if key in built and (built[key] != item or isinstance(item, dict)):
            raise BadRow(f"duplicate id or field {key!r} in one object. Rename or remove one.")
        built[key] = item
    return built


def _explained(error: Exception) -> BadRow:
    if isinstance(error, json.JSONDecodeError):
        near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
        what = "not valid JSON" + ", or cut short" * _may_go_on(error)
        return BadRow(f"{what}: {error.msg.removesuffix(' at')} near {near!r}.")
    return BadRow(TOO_DEEP if isinstance(error, RecursionError) else error)


def _as_row(value: Any) -> JsonObject:
    if isinstance(value, list) and is_chat(value):
        value = {"messages": value}
    if not isinstance(value, dict):
        raise BadRow(f'expected an object such as {{"text": "..."}}, not {kind_of(value)}.')
    return plain(value)  # type: ignore[no-any-return]
