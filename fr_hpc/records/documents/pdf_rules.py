"""The tables of a PDF page whose cells are drawn, as pdfplumber finds them from the rules."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pdfplumber import table as plumber

from fr_hpc.records.documents.grids import is_figure
from fr_hpc.records.documents.pdf_columns import Table
from fr_hpc.records.documents.pdf_print import Box, Line, around
from fr_hpc.records.documents.pdf_rows import phrases
from fr_hpc.text.cells import Cell, filled

_NEAR = 3  # points, within which two rules meet
_MOST_CROSSINGS = 10_000  # more are graph paper, and take long

Edge = dict[str, Any]  # a rule, as pdfplumber has it


def ruled_tables(lines: list[Line], rules: list[Box]) -> Iterator[Table]:
    plumb = sum(rule.height > 0 for rule in rules)
    if not plumb or len(rules) - plumb < 3:
        return
    edges = _merged(rules)
    level = [edge for edge in edges if edge["orientation"] == "h"]
    if len(level) * (len(edges) - len(level)) > _MOST_CROSSINGS:
        return
    edges = _merged([*rules, *_outer_borders(edges, level)])
    cells = plumber.intersections_to_cells(plumber.edges_to_intersections(edges, _NEAR, _NEAR))
    for found in plumber.cells_to_tables(cells):
        if table := _table([Box(*cell) for cell in found], lines):
            yield table


def _outer_borders(edges: list[Edge], level: list[Edge]) -> Iterator[Box]:
    """Many tables have none at their sides, and would lose their first and last columns."""
    for edge in (edge for edge in edges if edge["orientation"] == "v"):
        top, bottom = edge["top"] - _NEAR, edge["bottom"] + _NEAR
        met = [e for e in level if top <= e["top"] <= bottom and e["x0"] < edge["x0"] < e["x1"]]
        for x in (min(e["x0"] for e in met), max(e["x1"] for e in met)) if met else ():
            yield Box(x, edge["top"], x, edge["bottom"])


def _merged(rules: list[Box]) -> list[Edge]:
    return list(plumber.merge_edges(list(map(_edge, rules)), _NEAR, _NEAR, _NEAR, _NEAR))


def _edge(rule: Box) -> Edge:
    place = {"x0": rule.left, "x1": rule.right, "top": rule.top, "bottom": rule.bottom}
    size = {"width": rule.right - rule.left, "height": rule.height, "doctop": rule.top}
    return {**place, **size, "object_type": "line", "orientation": "v" if rule.height else "h"}


def _table(boxes: list[Box], lines: list[Line]) -> Table | None:
    area = around(boxes)
    inside = {n: words for n, line in enumerate(lines) if (words := list(filter(area.holds, line)))}
    tops, lefts = sorted({box.top for box in boxes}), sorted({box.left for box in boxes})
    placed, count = {}, 0
    for box in boxes:
        level = (line for line in inside.values() if box.top <= line[0].middle + line[0].height)
        near = (line for line in level if line[0].top - line[0].height < box.bottom)
        held = [words for line in near if (words := list(filter(box.holds, line)))]
        if _holds_several(held):
            return None
        rows = sum(box.top <= top < box.bottom for top in tops)
        columns = sum(box.left <= left < box.right for left in lefts)
        text, count = "\n".join(around(line).text for line in held), count + sum(map(len, held))
        placed[tops.index(box.top), lefts.index(box.left)] = Cell(text, False, rows, columns)
    written = [at for at, cell in placed.items() if cell.text]
    is_grid = len({row for row, _ in written}) > 1 and len({column for _, column in written}) > 1
    # Only the header has a rule under it, and the rows below share their cells.
    is_one_block = len(tops) == 2 and all(c.text.count("\n") for (r, _), c in placed.items() if r)
    is_chart = len(written) * 4 < len(placed)
    if not is_grid or is_chart or is_one_block or count != sum(map(len, inside.values())):
        return None
    columns_at = [Box(left, 0, right, 0) for left, right in pairwise([*lefts, area.right])]
    return Table(filled(placed), area, columns_at, min(inside))


def _holds_several(lines: list[Line]) -> bool:
    """Figures above or beside each other show that not every cell has its rules."""
    figures = [p.text for line in lines for p in phrases(line) if is_figure(p.text)]
    return sum(text[0] not in "([" and text[-1] not in ".,)" for text in figures) > 1
