"""Blocks from Markdown, of which plain text is the simplest kind."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from fr_hpc.text.blocks import Block, Label, Span
from fr_hpc.text.lines import LIST_STEP, paragraph_blocks
from fr_hpc.text.markup import inline, row_in_words

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_LINE_END = re.compile(r"\r\n?|\n")
_MARKED_LINE = re.compile(r"(?:^|[\n\r])[ \t]*(?:[-#*+>`~|=_:]|\d+[.)])")
_PARAGRAPH = re.compile(r"[^\r\n]*\S[^\r\n]*(?:(?:\r\n?|\n)[^\S\r\n]*\S[^\r\n]*)*")
_LONGEST_HEADING = 200


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Plain text is often indented, so indentation makes no code. Inline markup is read later.
    left_out = ["code", "html_block", "reference", "inline"]
    return MarkdownIt("commonmark").enable("table").disable(left_out)


def markdown_blocks(text: str, start: int, end: int) -> Iterator[Block]:
    """What the parser passes over, such as a fence that never closes, is read as prose."""
    part = text[start:end]
    for block in _marked(text, part, start) if _MARKED_LINE.search(part) else ():
        yield from _prose(text, start, block.span[0])
        yield block
        start = block.span[1]
    yield from _prose(text, start, end)


def _prose(text: str, start: int, end: int) -> Iterator[Block]:
    for found in _PARAGRAPH.finditer(text, start, end) if text[start:end].strip() else ():
        if any(map(str.isalnum, found[0])):
            yield from paragraph_blocks(text, *found.span(), 0, "prose")


def _marked(text: str, part: str, offset: int) -> Iterator[Block]:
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
                yield Block("heading", span, int(token.tag[1]), inline(" ".join(words.split())))
            elif at and tokens[at - 1].type == "list_item_open":
                yield from paragraph_blocks(text, *span, depths[-1], "item")
            else:
                yield from paragraph_blocks(text, *span, depths[-1] and depths[-1] + 2, "prose")
        elif token.type == "fence":
            span = span_of(*token.map)
            if token.map[1] - token.map[0] > 1 and text.endswith(token.markup, *span):
                yield Block("code", span, depths[-1] + 3)
        elif token.type == "table_open":
            rows = [(span_of(*lines), cells) for lines, cells in _rows(tokens, at)]
            yield from table_blocks(rows[:1], rows[1:], depths[-1] + 3)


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


Row = tuple[Span, list[str]]


def table_blocks(header: list[Row], rows: list[Row], depth: int) -> Iterator[Block]:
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
