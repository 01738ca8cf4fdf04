"""Blocks from HTML: a whole page, or a table within Markdown."""

from html.parser import HTMLParser
from itertools import accumulate, takewhile

from fr_hpc.text.blocks import Block, Kind, Span
from fr_hpc.text.cells import Cell, html_cell, spread
from fr_hpc.text.lines import LIST_STEP
from fr_hpc.text.markdown import table_blocks
from fr_hpc.text.markup import INLINE_TAGS, inline, one_line

_HEADINGS = ("title", "h1", "h2", "h3", "h4", "h5", "h6")


def html_blocks(text: str, start: int, end: int) -> list[Block]:
    reader = _Reader(text, start, end)
    reader.feed(text[start:end])
    reader.finish(end)
    return reader.blocks


class _Table:
    def __init__(self) -> None:
        self.start = 0
        self.cells: list[Cell] = []  # of the row that is being read
        self._rows: dict[Span, list[Cell]] = {}

    def end_row(self, end: int) -> None:
        if self.cells:
            self._rows[self.start, end], self.cells = self.cells, []

    def blocks(self, depth: int) -> list[Block]:
        """A cell that spans columns or rows is repeated in each."""
        written = list(self._rows.values())
        heads = takewhile(lambda row: all(c.is_header or not c.text for c in row), written)
        texts = ([cell.text for cell in row] for row in spread(written))
        rows, body = list(zip(self._rows, texts, strict=True)), len(list(heads))
        return list(table_blocks(rows[:body], rows[body:], depth))


class _Reader(HTMLParser):
    """The text between two tags of layout is one block, or one cell."""

    def __init__(self, text: str, start: int, end: int) -> None:
        super().__init__()
        self.blocks: list[Block] = []
        self._text, self._from = text, start
        lengths = (len(line) + 1 for line in text[start:end].split("\n"))
        self._lines = list(accumulate(lengths, initial=start))
        self._within, self._attributes = "", dict[str, str | None]()
        self._lists = 0
        self._table: _Table | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if at := self._layout(tag, len(self.get_starttag_text() or "")):
            if tag != "p" or self._within != "li":
                self._within, self._attributes = tag, dict(attrs)
            self._lists += tag in ("ul", "ol")
            if tag == "table":
                self._table = _Table()
            elif tag == "tr" and self._table:
                self._table.end_row(at[0])
                self._table.start = at[0]

    def handle_endtag(self, tag: str) -> None:
        if at := self._layout(tag, len(tag) + 3):
            self._within = ""
            self._lists -= tag in ("ul", "ol") and self._lists > 0
            if tag == "tr" and self._table:
                self._table.end_row(at[1])
            elif tag == "table":
                self.finish(at[0])

    def finish(self, end: int) -> None:
        self._flush(end)
        if table := self._table:
            table.end_row(end)
            self.blocks += table.blocks(LIST_STEP * self._lists + 3)
        self._table = None

    def _layout(self, tag: str, length: int) -> tuple[int, int] | None:
        """Where this tag stands, if it ends the block before it."""
        in_cell = self._table and self._within in ("td", "th")
        if tag in INLINE_TAGS or (in_cell and tag not in ("td", "th", "tr", "table")):
            return None
        line, column = self.getpos()
        at = self._lines[line - 1] + column
        self._flush(at)
        self._from = at + length
        return at, at + length

    def _flush(self, end: int) -> None:
        raw, tag = self._text[self._from : end], self._within
        span = (end - len(raw.lstrip()), self._from + len(raw.rstrip()))
        self._from = max(end, self._from)
        if self._table and tag in ("td", "th"):
            spans = map(self._attributes.get, ("rowspan", "colspan"))
            self._table.cells.append(html_cell(inline(one_line(raw)), tag == "th", *spans))
            self._within = ""
        elif not raw.strip() or tag in ("script", "style") or raw.lstrip().startswith("<!"):
            return
        elif tag in _HEADINGS:
            self.blocks.append(Block("heading", span, _HEADINGS.index(tag)))
        else:
            kind: Kind = "item" if tag == "li" else "code" if tag == "pre" else "prose"
            self.blocks.append(Block(kind, span, LIST_STEP * self._lists))
