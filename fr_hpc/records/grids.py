"""A table of HTML, Word, PowerPoint or Excel as a Markdown table with one row of headers."""

import re
from dataclasses import dataclass
from itertools import takewhile


@dataclass(eq=False)
class Cell:
    """A merged cell is one object that stands in several places of a grid."""

    text: str
    is_header: bool = False
    rows: int = 1
    columns: int = 1


Grid = list[list[Cell]]


def spread(rows: Grid) -> Grid:
    """Put each cell in every place that it spans, as a browser lays a table out."""
    places: list[dict[int, Cell]] = [{} for _ in rows]
    for number, row in enumerate(rows):
        column = 0
        for cell in row:
            while column in places[number]:
                column += 1
            for covered in places[number : number + cell.rows]:
                covered.update(dict.fromkeys(range(column, column + cell.columns), cell))
    width = max((max(row) + 1 for row in places if row), default=0)
    return [[row.get(column) or Cell("") for column in range(width)] for row in places]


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


def _tables(grid: Grid) -> list[str]:
    """A cell across a whole row heads those below it, so a new table starts there."""
    marked = takewhile(lambda row: not _label(row) and all(map(_may_head, row)), grid)
    depth = len(list(marked)) or (2 if _has_groups(grid) else 1)
    depth = depth if depth < len(grid) else 1
    names = (map(_text, dict.fromkeys(column)) for column in zip(*grid[:depth], strict=True))
    head = [_line([" ".join(filter(None, name)) for name in names]), _line(["---"] * len(grid[0]))]
    blocks: list[list[str]] = []
    for row in grid[depth:]:
        if row[0] is row[-1]:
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
    is_amount = re.search(r"\d", value.text) and not re.search(r"\b(?:19|20)\d\d\b", value.text)
    return name.is_header or _text(name).endswith(":") or bool(is_amount)
