"""Excel files as Markdown: each sheet's tables, with each cell as Excel shows it."""

import decimal
import re
import zipfile
from bisect import bisect_left
from typing import Any

import openpyxl
from openpyxl.cell.rich_text import CellRichText
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import MAC_EPOCH
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from xlfmt import format_value

from fr_hpc.records.documents.boxes import boxes_in_words
from fr_hpc.records.documents.file import DocumentFile, LeftOut, Page
from fr_hpc.records.documents.grids import as_markdown
from fr_hpc.records.documents.html import superscript
from fr_hpc.records.documents.sheet_tables import sheet_tables
from fr_hpc.records.documents.symbols import as_shown
from fr_hpc.records.positions import paged
from fr_hpc.text.cells import Cell, Placed

# Excel shows these built-in formats in the order of the reader's own country.
_LOCAL_DATES = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}
_UNSAVED = "formulas with no saved value (open the file in Excel and save it)"
_MOST_DIGITS = 400  # enough to write out the largest number of a cell


def read(file: DocumentFile) -> Page:
    content = file.zipped()
    book = openpyxl.load_workbook(content, read_only=True, rich_text=True, keep_links=False)
    archive = zipfile.ZipFile(content)
    settings = (archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml"))
    is_uncalculated = any(re.search(rb'fullCalcOnLoad="(1|true)"', each) for each in settings)
    sheets = []
    for sheet in book.worksheets:
        if sheet.sheet_state != "visible":
            file.left_out.count("hidden sheet")
            continue
        with decimal.localcontext(prec=_MOST_DIGITS):
            cells = _Sheet(sheet, file.left_out).cells(is_uncalculated)
        if tables := _numbered([as_markdown(grid) for grid in sheet_tables(cells)]):
            sheets.append(boxes_in_words("\n\n".join([f"# {sheet.title}", *tables])))
    return Page(paged(sheets))


def _numbered(blocks: list[str]) -> list[str]:
    """Under one heading, a judge reads a row of one table as going on in a row of the next."""
    tables = [at for at, block in enumerate(blocks) if "\n| ---" in block]
    headings = {at: f"## Table {n}\n\n" for n, at in enumerate(tables, 1) if len(tables) > 1}
    return [headings.get(at, "") + block for at, block in enumerate(blocks)]


class _Sheet(WorkSheetParser):  # type: ignore[misc]
    """openpyxl's own sheets can't tell a formula's lost value from an empty cell, and they make
    an object for every place of a merged range."""

    def __init__(self, sheet: Any, left_out: LeftOut) -> None:
        super().__init__(sheet._get_source(), sheet._shared_strings, True, rich_text=True)
        self._sheet, self._left_out = sheet, left_out
        self._styles: dict[int, tuple[str, Any]] = {}

    def parse_cell(self, element: Any) -> dict[str, Any]:
        # A formula that gave empty text has the type "str".
        is_formula = element.find(FORMULA_TAG) is not None and element.get("t") != "str"
        return {**super().parse_cell(element), "is_formula": is_formula}

    def cells(self, is_uncalculated: bool) -> Placed:
        """Those that show something, in rows and columns that are counted without hidden ones."""
        found = {
            (cell["row"], cell["column"]): cell
            for _, row in self.parse()
            for cell in row
            if cell["value"] is not None or cell["is_formula"]
        }
        rows = sorted(int(n) for n, row in self.row_dimensions.items() if _is_hidden(row, "ht"))
        spans = (each for each in self.column_dimensions.values() if _is_hidden(each, "width"))
        columns = sorted({n for s in spans for n in range(int(s["min"]), int(s["max"]) + 1)})
        self._left_out.count("hidden row", len({row for row, _ in found}.intersection(rows)))
        self._left_out.count("hidden column", len({n for _, n in found}.intersection(columns)))
        merged = self.merged_cells.mergeCell if self.merged_cells else ()
        ends = {(m.min_row, m.min_col): (m.max_row, m.max_col) for m in merged}
        # Some programs save a 0 for every formula, and leave the sums to Excel.
        is_uncalculated &= not any(cell["value"] for cell in found.values() if cell["is_formula"])
        placed: Placed = {}
        for (row, column), cell in found.items():
            last_row, last_column = ends.get((row, column), (row, column))
            top, height = _without(rows, row, last_row)
            left, width = _without(columns, column, last_column)
            if not (height and width):
                continue
            if cell["value"] is None or (cell["is_formula"] and is_uncalculated):
                name = f"{self._sheet.title}!{get_column_letter(column)}{row}"
                self._left_out.name(_UNSAVED, name)
            elif text := self._shown(cell["value"], *self._style(cell["style_id"])):
                placed[top, left] = Cell(text, False, height, width)
        return placed

    def _style(self, number: int) -> tuple[str, Any]:
        """Its number format and its font."""
        if number not in self._styles:
            cell = openpyxl.cell.read_only.ReadOnlyCell(self._sheet, 1, 1, None, "n", number or 0)
            form = _LOCAL_DATES.get(cell.number_format, cell.number_format)
            self._styles[number] = form, cell.font
        return self._styles[number]

    def _shown(self, value: Any, form: str, font: Any) -> str:
        if isinstance(value, CellRichText):
            value = "".join(self._run(run, font) for run in value)
        elif font.strike:
            self._left_out.count("struck-out cell")
            return ""
        elif isinstance(value, str):
            value = as_shown(value, font.name)
        is_number = type(value) in (int, float)
        if is_number and form in ("General", "@"):  # Excel rounds these only to fit the column
            return f"{value:.15G}"
        shown = format_value(value, form, self._sheet.parent.epoch == MAC_EPOCH)
        if not (text := shown.strip()):
            self._left_out.count("hidden cell", bool(value and str(value).strip()))
        elif is_number and value < 0 and shown.color and not re.search(r"[-−(▼↓]|[DC]R", text):
            return f"-{text}"  # only its colour said so
        return str(text)

    def _run(self, run: Any, of_cell: Any) -> str:
        """A run without a font of its own has the cell's."""
        font = getattr(run, "font", None) or of_cell
        if font.strike:
            self._left_out.count("struck-out passage")
            return ""
        text = as_shown(str(run), getattr(font, "rFont", None))
        return superscript(text) if font.vertAlign == "superscript" else text


def _is_hidden(line: dict[str, str], size: str) -> bool:
    return line.get("hidden") in ("1", "true") or float(line.get(size, 1)) == 0


def _without(hidden: list[int], first: int, last: int) -> tuple[int, int]:
    """Where a span of rows or columns starts and how long it is, once the hidden ones are gone."""
    start = first - bisect_left(hidden, first)
    return start, last + 1 - bisect_left(hidden, last + 1) - start
