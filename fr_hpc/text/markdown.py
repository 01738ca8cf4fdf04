"""Blocks from Markdown, of which plain text is the simplest kind."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import takewhile
from typing import TYPE_CHECKING

from fr_hpc.text.blocks import Block, Label, Span
from fr_hpc.text.fences import content
from fr_hpc.text.fields import line_fields, record_blocks
from fr_hpc.text.lines import LINE, LIST_STEP, paragraph_blocks
from fr_hpc.text.markup import inline, one_line, row_in_words

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_LINE_END = re.compile(r"\r\n?|\n")
_MARKED_LINE = re.compile(r"(?:^|[\n\r])[ \t]*(?:[-#*+>`~|=_:]|\d+[.)])")
_PARAGRAPH = re.compile(r"\S[^\r\n]*(?:(?:\r\n?|\n)[^\S\r\n]*\S[^\r\n]*)*")
_LONGEST_HEADING = 200
_DEEPEST_FENCE = 4


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Plain text is often indented, so indentation makes no code. Inline markup is read later.
    left_out = ["code", "html_block", "reference", "inline"]
    return MarkdownIt("commonmark").enable("table").disable(left_out)


def markdown_blocks(text: str, start: int, end: int, fences: int = 0) -> Iterator[Block]:
    """What the parser passes over, such as a fence that never closes, is read as prose.

    `fences` is how many stand around the span.
    """
    part = text[start:end]
    for span, blocks in _marked(text, part, start, fences) if _MARKED_LINE.search(part) else ():
        yield from _prose(text, start, span[0])
        yield from blocks
        start = span[1]
    yield from _prose(text, start, end)


def _prose(text: str, start: int, end: int) -> Iterator[Block]:
    for found in _PARAGRAPH.finditer(text, start, end) if text[start:end].strip() else ():
        if any(map(str.isalnum, found[0])):
            yield from paragraph_blocks(text, *found.span(), 0, "prose")


def _marked(
    text: str, part: str, offset: int, fences: int
) -> Iterator[tuple[Span, Iterable[Block]]]:
    starts = [offset, *(offset + line.end() for line in _LINE_END.finditer(part))]
    starts.append(offset + len(part))

    def span_of(first: int, after: int) -> Span:
        lines = text[starts[first] : starts[min(after, len(starts) - 1)]]
        return starts[first] + len(lines) - len(lines.lstrip()), starts[first] + len(lines.rstrip())

    tokens = _parser().parse(part)
    depths = [0]
    for at, token in enumerate(tokens):
        if token.type == "list_item_open":
            # Chat models put bullets under a numbered item without indenting them.
            depths.append(LIST_STEP * len(depths) + (token.markup in "-*+"))
        elif token.type == "list_item_close":
            depths.pop()
        elif token.map is None:
            continue
        elif token.type in ("heading_open", "paragraph_open"):
            span, words = span_of(*token.map), tokens[at + 1].content
            if token.type == "heading_open" and len(words) < _LONGEST_HEADING:
                yield span, [Block("heading", span, int(token.tag[1]), inline(one_line(words)))]
            elif not words.strip():  # all of it was struck out
                yield span, []
            elif at and tokens[at - 1].type == "list_item_open":
                yield span, paragraph_blocks(text, *span, depths[-1], "item")
            else:
                yield span, paragraph_blocks(text, *span, depths[-1] and depths[-1] + 2, "prose")
        elif token.type == "fence":
            span = span_of(*token.map)
            if (blocks := _fenced(text, span, token, depths[-1] + 3, fences)) is not None:
                yield span, blocks
        elif token.type == "table_open":
            rows = [(span_of(*lines), cells) for lines, cells in _rows(tokens, at)]
            yield span_of(*token.map), table_blocks(rows[:1], rows[1:], depths[-1] + 3)


def _fenced(text: str, span: Span, fence: "Token", depth: int, fences: int) -> list[Block] | None:
    """None for code whose fence never closes, which may hide prose."""
    opening, *lines = LINE.finditer(text, *span)
    is_closed = bool(lines) and text.endswith(fence.markup, *span)
    start, end = opening.end(), lines.pop().start() if is_closed else span[1]
    held = content(fence.info, fence.content.splitlines())
    if held == "code" or fences == _DEEPEST_FENCE:
        return [Block("code", span, depth)] if is_closed else None
    if held != "prose":
        fields = record_blocks(text, start, end) if held == "json" else None
        return [field._replace(depth=depth) for field in fields or line_fields(text, start, end)]
    blocks: list[Block] = []
    if fence.info.lstrip().startswith("{"):
        # A directive's first words may follow its name, and options such as ":class: tip" those.
        first = start - len(opening[0].partition("}")[2])
        options = list(takewhile(lambda line: line[0].startswith(":"), lines))
        if options:
            blocks += _prose(text, first, start)
        start = options[-1].end() if options else first
    blocks += markdown_blocks(text, start, end, fences + 1)
    return [block._replace(fence=span) for block in blocks]


def _rows(tokens: list["Token"], table: int) -> list[tuple[list[int], list[str]]]:
    rows: list[tuple[list[int], list[str]]] = []
    for at in range(table, len(tokens)):
        if (token := tokens[at]).type == "table_close":
            break
        if token.type == "tr_open" and token.map:
            rows.append((token.map, []))
        elif token.type == "inline":
            rows[-1][1].append(inline(token.content))
    return rows


TableRow = tuple[Span, list[str]]


def table_blocks(header: list[TableRow], rows: list[TableRow], depth: int) -> Iterator[Block]:
    """A table with no header names its columns in its first row, unless it holds only pairs."""
    is_unnamed = not any(any(cells) for _, cells in header)
    if is_unnamed and len(rows) > 1 and len(rows[0][1]) > 2:
        header, rows = rows[:1], rows[1:]
    elif not rows:
        header, rows = [], header
    stacked = zip(*(cells for _, cells in header), strict=False)
    columns = [" ".join(dict.fromkeys(filter(None, names))) for names in stacked]
    above: tuple[Label, ...] = ()
    if header:
        span = (header[0][0][0], header[-1][0][1])
        above = (Label(span, ""),)
        yield Block("row", span, depth, "")
    for span, cells in rows:
        yield Block("row", span, depth, row_in_words(columns, cells), above)
