"""A page's lines as rows of cells, and the runs of such rows that may be tables."""

from collections.abc import Iterator
from itertools import pairwise, takewhile

from fr_hpc.records.documents.grids import is_figure
from fr_hpc.records.documents.pdf_print import Box, Line, around

# In heights of a line:
_LEAST_GAP = 0.75  # between two cells; the spaces of justified text are narrower
_MOST_LEADING = 0.5  # between the lines of one cell
_MOST_ROW_GAP = 2.5
_RECENT_ROWS = 8

Numbered = list[tuple[int, Line]]  # rows of cells, each with the number of its first line


def phrases(line: Line) -> Line:
    """The runs of words between wide gaps. A currency sign may stand far from its amount."""
    runs = [line[:1]]
    for before, word in pairwise(line):
        is_near = word.left - before.right < _LEAST_GAP * min(word.height, before.height)
        if not (is_near or (before.text in "$€£¥" and is_figure(word.text))):
            runs.append([])
        runs[-1].append(word)
    return [phrase for run in runs if run and (phrase := around(run)).text]


def printed_rows(lines: list[Line]) -> Numbered:
    """Tables are drawn cell by cell, so a row goes on for as long as the drawing moves right."""
    drawn = [(number, phrase) for number, line in enumerate(lines) for phrase in phrases(line)]
    rows: Numbered = []
    for at, (number, phrase) in enumerate(drawn):
        row = rows[-1][1] if rows else []
        following = drawn[at + 1][1] if at + 1 < len(drawn) else phrase
        if row and _wraps(row, phrase, following):
            row[-1] = around([row[-1], phrase])._replace(text=f"{row[-1].text}\n{phrase.text}")
        elif row and phrase.left > row[-1].right and _is_beside(around(row), phrase):
            row.append(phrase)
        else:
            rows.append((number, [phrase]))
    return rows


def _is_beside(row: Box, phrase: Box) -> bool:
    return row.top - 2.5 * phrase.height < phrase.middle < row.bottom


def _wraps(row: Line, phrase: Box, following: Box) -> bool:
    """Whether it is a further line of the row's last cell."""
    cell = row[-1]
    left, right = phrase.left - cell.left, phrase.right - cell.right
    is_aligned = min(abs(left), abs(right), abs(left + right) / 2) < 1
    if not (is_aligned and abs(phrase.top - cell.bottom) < phrase.height * _MOST_LEADING):
        return False
    if len(row) > 1:
        return phrase.left > row[-2].right
    # In the first column, the line above may as well be a label, or the end of a paragraph.
    is_prose = following.left > phrase.right and cell.right > following.left
    return not is_prose and (phrase.text[0].islower() or following.middle < phrase.top)


def runs(rows: Numbered) -> Iterator[Numbered]:
    """Rows of several cells, with the wrapped ends of cells and the labels between them."""
    run: Numbered = []
    for number, row in rows:
        if run and not _goes_on([each for _, each in run[-_RECENT_ROWS:]], row):
            yield _trimmed(run)
            run = []
        if run or len(row) > 1:
            run.append((number, row))
    if run:
        yield _trimmed(run)


def _goes_on(run: list[Line], row: Line) -> bool:
    space, widest = gap(run[-1], row), max(reversed(run), key=len)
    if not -3 < space < _MOST_ROW_GAP:
        return False
    if len(row) == 1:
        return len(widest) > 1 and len(under(row[0], widest)) < 2
    if len(run) == 1:  # a page's running head has fewer parts than the table below it
        return len(row) <= len(widest) or space < 1 or has_figures(row)
    # After a wide space or a title, a row without figures is the header of another table.
    is_apart = space > max(gap(run[-2], run[-1]), 0) + 0.5 or len(run[-1]) == 1
    last = next(each for each in reversed(run) if len(each) > 1 or each is run[0])
    return not (is_apart and has_figures(last) and not has_figures(row))


def _trimmed(run: Numbered) -> Numbered:
    """A last line belongs to it only as the wrapped end of a cell."""

    def is_wrapped(pair: tuple[Line, Line]) -> bool:
        above, row = pair
        is_later_cell = row[0].left > run[last][1][0].right
        return gap(above, row) < _MOST_LEADING and (is_later_cell or row[0].text[0].islower())

    last = max(n for n, (_, row) in enumerate(run) if len(row) > 1)
    tail = takewhile(is_wrapped, pairwise(row for _, row in run[last:]))
    return run[: last + 1 + len(list(tail))]


def gap(above: Line, row: Line) -> float:
    """In heights of a line."""
    return (around(row).top - around(above).bottom) / (row[0].line_height or 1)


def has_figures(row: Line) -> bool:
    return any(is_figure(cell.text.split()[0]) for cell in row[1:])


def under(cell: Box, columns: list[Box]) -> list[int]:
    """The numbers of those with which it shares some width."""
    return [
        n for n, each in enumerate(columns) if cell.left < each.right and each.left < cell.right
    ]
