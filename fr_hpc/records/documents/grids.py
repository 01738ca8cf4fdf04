"""A table of any kind of file as a Markdown table with one row of headers."""

import re
from itertools import takewhile

from fr_hpc.records.documents.boxes import BOXES
from fr_hpc.text.cells import Cell, Grid

_FIGURE = re.compile(r"(?!(?:19|20)\d\d$)\W*+\d[\d.,]*+(?:[eE][-+]?\d+)?\W*+")


def is_figure(text: str) -> bool:
    """A year is none, since years often head columns."""
    return bool(_FIGURE.fullmatch(text))


def as_markdown(grid: Grid) -> str:
    """The rows of `grid` are equally long."""
    columns = [column for column in zip(*grid, strict=True) if any(map(_text, column))]
    grid = [list(row) for row in zip(*columns, strict=True) if any(map(_text, row))]
    blocks = []
    while grid and _label(grid[0]):
        blocks.append(_label(grid.pop(0)))
    if len(grid) == 1:
        blocks.append("; ".join(filter(None, map(_text, dict.fromkeys(grid[0])))))
    elif grid and _holds_fields(grid):
        fields = (": ".join(_text(c).removesuffix(":") for c in dict.fromkeys(row)) for row in grid)
        blocks.append("\n".join(f"- {field}" for field in fields))
    elif grid:
        blocks += _tables(grid)
    return "\n\n".join(blocks)


def header_depth(grid: Grid) -> int:
    """How many rows name the columns."""
    marked = takewhile(lambda row: not _label(row) and all(map(_may_head, row)), grid)
    depth = len(list(marked)) or (2 if _has_groups(grid) else 1)
    return depth if depth < len(grid) else 1


def _tables(grid: Grid) -> list[str]:
    """A cell across a whole row heads those below it, so a new table starts there."""
    depth = header_depth(grid)
    names = (map(_text, dict.fromkeys(column)) for column in zip(*grid[:depth], strict=True))
    head = [_line([" ".join(filter(None, name)) for name in names]), _line(["---"] * len(grid[0]))]
    blocks: list[list[str]] = []
    headers = [list(map(_text, row)) for row in grid[:depth]]
    # Papers also name a group of rows in its first cell alone.
    labels = [bool(_label(row)) for row in grid[depth:]]
    has_groups = len(grid[0]) > 2 and labels[0] and sum(labels) > 1
    for row in grid[depth:]:
        if list(map(_text, row)) in headers:  # a long table says them again
            continue
        if row[0] is row[-1] or (has_groups and _label(row)):
            blocks.append([f"{_text(row[0]).removesuffix(':')}:"])
        else:
            if not blocks or len(blocks[-1]) == 1:
                blocks.append(list(head))
            blocks[-1].append(_line(list(map(_text, row))))
    return list(map("\n".join, blocks))


def _text(cell: Cell) -> str:
    return " ".join(cell.text.split())


def _line(texts: list[str]) -> str:
    # A look-alike of the bar, since a backslash before it would show in quotations.
    return "| " + " | ".join(text.replace("|", "∣") for text in texts) + " |"


def _label(row: list[Cell]) -> str:
    """The text of a row that is only a title or a remark."""
    is_alone = all(cell is row[0] or not _text(cell) for cell in row)
    return _text(row[0]) if is_alone else ""


def _may_head(cell: Cell) -> bool:
    return cell.is_header or not _text(cell)


def _has_groups(grid: Grid) -> bool:
    """Whether a merged cell of the first row has several names under it."""
    pairs = zip(grid[0], grid[0][1:], grid[1], grid[1][1:], strict=False)
    return any(left is right and a is not b for left, right, a, b in pairs)


def _holds_fields(grid: Grid) -> bool:
    """Whether each row is a name and its value, the first too, so that there is no header."""
    name, value = grid[0][0], grid[0][-1]
    if len(grid[0]) != 2 or value.is_header or not _text(name):
        return False
    if {_text(name), _text(value)} & BOXES:
        return True
    is_amount = re.search(r"\d", value.text) and not re.search(r"\b(?:19|20)\d\d\b", value.text)
    # Above plain figures, "Deaths per 100,000" is their name.
    is_named = value.text[:1].isalpha() and all(is_figure(_text(row[-1])) for row in grid[1:])
    return name.is_header or _text(name).endswith(":") or bool(is_amount and not is_named)
