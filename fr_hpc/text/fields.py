"""Blocks from JSON or YAML: each field with its path, and the name of what it belongs to."""

import json
import re
from collections.abc import Iterator
from typing import Any

from fr_hpc.text.blocks import Block, Label, Span
from fr_hpc.text.lines import indented_lines
from fr_hpc.text.markup import one_line
from fr_hpc.text.sentences import sentence_spans

_OPENING = re.compile(r'[\s\ufeff]*(\{\s*["}]|\[\s*["{\[])')
_SCALAR = re.compile(r'"(?:[^"\\]|\\.)*"|[^\s,:\[\]{}"]+')
_WORD_BREAK = re.compile(r"_+|(?<=[a-z]{2})(?=[A-Z])")
_WORDS = {"true": "yes", "false": "no", "null": "unknown"}
_SHORT_CHARS = 160  # A longer value is prose. Shorter ones share a block up to this size.

Path = tuple[Label, ...]


class _Object(list[tuple[str, Any]]):
    """Pairs in their order, even where a key comes twice."""


def is_record(text: str) -> bool:
    """Whether the text opens as JSON does."""
    return bool(_OPENING.match(text))


def record_blocks(text: str, start: int, end: int) -> list[Block] | None:
    """None where the span is not JSON or JSON Lines."""
    read = json.JSONDecoder(object_pairs_hook=_Object, strict=False).raw_decode
    # The parser gives no offsets, but keys and values stand in the order in which they are read.
    scalars = _SCALAR.finditer(text, start, end)
    blocks: list[Block] = []
    part, at = text[start:end].rstrip(), 0
    try:
        while opening := _OPENING.match(part, at):
            value, at = read(part, opening.start(1))
            blocks += _blocks(text, value, scalars, ())
    except (ValueError, RecursionError):
        return None
    return blocks if at == len(part) else None


def line_fields(text: str, start: int, end: int) -> Iterator[Block]:
    """A field for each line of YAML, or of JSON that can't be parsed, under the keys above it."""
    for span, parents in indented_lines(text, start, end):
        if (said := _bare(text[slice(*span)])) and not said.endswith(":"):
            path = tuple(key._replace(text=name) for key in parents if (name := _bare(key.text)))
            yield Block("field", span, 0, said, path)


def _bare(line: str) -> str:
    key, colon, value = line.removeprefix("- ").strip("{}[], |>").partition(": ")
    if colon:
        key = _WORD_BREAK.sub(" ", key)
    words = _tidy(key.replace('"', "") + colon + _WORDS.get(value, value.strip("\"'")))
    return words if any(map(str.isalnum, words)) else ""


def _is_naming(key: str) -> bool:
    last = key.lower().replace(" ", "_").rpartition("_")[2]
    return last in ("name", "title") or key.lower() in ("id", "label", "key", "sku")


def _blocks(text: str, value: Any, scalars: Iterator[re.Match[str]], path: Path) -> list[Block]:
    is_object = isinstance(value, _Object)
    members = value if is_object else [("", item) for item in value]
    blocks: list[Block] = []
    subject: Path = ()
    is_open = False
    for key, inner in members:
        name = _tidy(_WORD_BREAK.sub(" ", key))
        own = (Label(next(scalars).span(), name),) if is_object else ()
        if isinstance(inner, list):
            blocks += _blocks(text, inner, scalars, path + own)
            is_open = False
            continue
        written = next(scalars)
        words = _tidy(inner) if isinstance(inner, str) else written[0]
        if len(words) > _SHORT_CHARS:
            blocks += _sentences(text, written.span(), path + own)
            is_open = False
            continue
        if not subject and isinstance(inner, str) and _is_naming(key):
            subject = (Label(written.span(), words, is_heading=True),)
        said = f"{name}: " * bool(name) + _WORDS.get(written[0], words or "unknown")
        start = own[0].span[0] if own else written.start()
        if is_open and len(blocks[-1].said or "") + len(said) <= _SHORT_CHARS:
            last = blocks.pop()
            start, said = last.span[0], f"{last.said}{'; ' if is_object else ', '}{said}"
        blocks.append(Block("field", (start, written.end()), 0, said, path))
        is_open = True
    if len(blocks) == 1:
        return blocks
    return [b._replace(context=path + subject + b.context[len(path) :]) for b in blocks]


def _sentences(text: str, quoted: Span, path: Path) -> Iterator[Block]:
    start = quoted[0] + 1
    raw = text[start : quoted[1] - 1].replace("\\\\", "//")
    raw = raw.replace("\\n", "  ").replace("\\r", "  ").replace("\\t", "  ")
    for first, last in sentence_spans(raw, 0, len(raw)):
        piece = text[start + first : start + last]
        try:
            piece = json.loads(f'"{piece}"', strict=False)
        except ValueError:  # the cut fell within an escape
            piece = raw[first:last]
        yield Block("prose", (start + first, start + last), 0, _tidy(piece), path)


def _tidy(value: str) -> str:
    """On one line. JSON can escape half of an emoji, which no result row could then hold."""
    return one_line(value.encode(errors="replace").decode())
