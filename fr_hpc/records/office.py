"""Word, PowerPoint and Excel files as Markdown, with their headings, lists and tables."""

import datetime
import re
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Decimal
from html import escape
from itertools import groupby
from typing import Any, BinaryIO

from fr_hpc.records.grids import Cell, Grid, as_markdown, spread
from fr_hpc.records.html import read_html

_WORD_STYLES = """
p[style-name='Title'] => h1:fresh
p[style-name^='List Bullet'] => ul > li:fresh
p[style-name^='List Number'] => ol > li:fresh
p[style-name^='toc '] => !
"""
# What stands before the number, its whole part, its decimals, and what stands after it.
_WORDS = r'((?:"[^"]*"|[^#0",])*)'
_NUMBER_FORMAT = re.compile(rf"{_WORDS}(#,#+0|#*0+)(?:\.([0#]+))?{_WORDS}")


def read_word(file: BinaryIO) -> str:
    import mammoth

    html = mammoth.convert_to_html(file, style_map=_WORD_STYLES, convert_image=lambda _: []).value
    return read_html(html)[0]


def read_slides(file: BinaryIO) -> str:
    import pptx

    blocks = []
    for number, slide in enumerate(pptx.Presentation(file).slides, 1):
        title = slide.shapes.title
        # A slide without a title still ends the one before it.
        blocks.append(f"# {' '.join(title.text.split() if title else []) or f'Slide {number}'}")
        blocks += _shapes([shape for shape in slide.shapes if shape != title])
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame):
            blocks.append(notes.text.replace("\v", "\n").strip())
    return "\n\n".join(filter(None, blocks))


def _shapes(shapes: Any) -> Iterator[str]:
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if hasattr(shape, "shapes"):
            yield from _shapes(shape.shapes)
        elif getattr(shape, "has_table", False):
            rows = ([cell for cell in row.cells if not cell.is_spanned] for row in shape.table.rows)
            cells = [[Cell(_words(c), False, c.span_height, c.span_width) for c in r] for r in rows]
            yield as_markdown(spread(cells))
        elif shape.has_text_frame:
            lines = [(p.level, text) for p in shape.text_frame.paragraphs if (text := _line(p))]
            items = (f"{'  ' * level}- {text}" for level, text in lines)
            yield lines[0][1] if len(lines) == 1 else "\n".join(items)


def _words(cell: Any) -> str:
    return " ".join(map(_line, cell.text_frame.paragraphs))


def _line(paragraph: Any) -> str:
    """By way of HTML, which has the rules for superscripts."""
    parts = (
        f"<sup>{escape(part.text)}</sup>" if _is_raised(part) else escape(part.text)
        for part in paragraph._p.content_children
    )
    return read_html("".join(parts).replace("\v", " "))[0]


def _is_raised(part: Any) -> bool:
    return any(value.strip("0%")[:1].isdigit() for value in part.xpath("./*/@baseline"))


def read_workbook(file: BinaryIO) -> str:
    import openpyxl

    blocks = []
    for sheet in openpyxl.load_workbook(file, data_only=True).worksheets:
        # Only the cells that exist: formatting can stretch a sheet to a million empty rows.
        filled = {at: Cell(_shown(c)) for at, c in sheet._cells.items() if c.value is not None}
        for merged in sheet.merged_cells.ranges:
            if first := filled.get((merged.min_row, merged.min_col)):
                filled.update(dict.fromkeys(merged.cells, first))
        if filled and sheet.sheet_state == "visible":
            blocks += [f"# {sheet.title}", *map(as_markdown, _tables(filled))]
    return "\n\n".join(blocks)


def _tables(filled: dict[tuple[int, int], Cell]) -> list[Grid]:
    """After an empty row, a row without figures starts another table."""
    tables: list[Grid] = []
    columns, previous = sorted({column for _, column in filled}), 0
    for number, _ in groupby(sorted(row for row, _ in filled)):
        row = [filled.get((number, column)) or Cell("") for column in columns]
        if not tables or (number > previous + 1 and _is_new_table(row, tables[-1][-1])):
            tables.append([])
        tables[-1].append(row)
        previous = number
    return tables


def _is_new_table(row: list[Cell], last: list[Cell]) -> bool:
    def has_figures(cells: list[Cell]) -> bool:
        return any(re.fullmatch(r"(?!(?:19|20)\d\d$)\W*\d[\d.,]*+\W*", cell.text) for cell in cells)

    is_title = len({cell for cell in row if cell.text}) == 1
    return is_title or (has_figures(last) and not has_figures(row))


def _shown(cell: Any) -> str:
    """A value with what its format adds to the meaning: 0.15 may show as 15%, and 4 as £4."""
    value, form = cell.value, cell.number_format.partition(";")[0]
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ", "minutes").removesuffix(" 00:00")
    if isinstance(value, datetime.time):
        return value.isoformat("minutes")
    if type(value) not in (int, float):
        return str(value)
    form = re.sub(r"\[\$([^-\]]*)[^\]]*\]|\[[^\]]*\]|[_*].", lambda found: found[1] or "", form)
    if not (parts := _NUMBER_FORMAT.fullmatch(form)):
        return f"{value:.15g}"
    before, whole, decimals, after = (re.sub(r'["\\]', "", part or "") for part in parts.groups())
    scale = 100 if "%" in re.sub(r'"[^"]*"|\\.', "", form) else 1
    step = Decimal(1).scaleb(-len(decimals))
    amount = (Decimal(f"{abs(value):.15g}") * scale).quantize(step, ROUND_HALF_UP)
    return f"{'-' * (value < 0)}{before}{amount:{',' * (',' in whole)}f}{after}".strip()
