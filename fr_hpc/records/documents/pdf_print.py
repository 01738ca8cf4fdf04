"""What is printed on a page of a PDF: lines of words, and rules. Tops are less than bottoms."""

import math
from bisect import bisect
from collections.abc import Callable, Iterator
from ctypes import c_float, c_int, c_uint, create_string_buffer
from functools import cache
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import pypdfium2.raw as pdfium

from fr_hpc.records.documents.file import LeftOut
from fr_hpc.records.documents.symbols import PRIVATE, as_shown

_THICKEST_RULE = 3.0  # in points
_MOST_SHAPES = 5000  # more are a drawing
_LINE_END_HYPHENS = (0x02, 0xFFFE)
# Old fonts of TeX don't say what their ligatures are, and have them in the place of controls.
_LIGATURES = {
    **dict(zip((0x0B, 0x0C, 0x0E, 0x0F), ("ff", "fi", "ffi", "ffl"), strict=True)),
    **dict(zip(range(0x1B, 0x20), ("ff", "fi", "fl", "ffi", "ffl"), strict=True)),
    **dict(zip(range(0xFB00, 0xFB05), ("ff", "fi", "fl", "ffi", "ffl"), strict=True)),
}


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    text: str = ""

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def line_height(self) -> float:
        return self.height / (1 + self.text.count("\n"))

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    def is_level_with(self, other: "Box") -> bool:
        shared = min(self.bottom, other.bottom) - max(self.top, other.top)
        return shared >= min(self.height, other.height) / 2

    def holds(self, other: "Box") -> bool:
        centre = (other.left + other.right) / 2
        return self.left <= centre < self.right and self.top <= other.middle < self.bottom


Line = list[Box]
Upright = Callable[[float, float, float, float], Box]


def around(boxes: list[Box]) -> Box:
    lefts, tops, rights, bottoms, texts = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms), " ".join(filter(None, texts)))


def read_print(page: Any, left_out: LeftOut) -> tuple[list[Line], list[Box]]:
    """The lines in the order in which they are drawn, which is nearly always that of reading."""
    characters = page.get_textpage()
    upright = _upright(characters)
    paper, rules = upright(*page.get_bbox()), list(_rules(page, upright))
    across = [rule for rule in rules if rule.height == 0]
    painted = cache(lambda: list(_painted(page, upright)))
    lines: list[Line] = []
    for word, is_white in _words(characters, upright, across):
        if not paper.holds(word) or (is_white and not any(box.holds(word) for box in painted())):
            left_out.count("hidden word")
        elif lines and word.left > lines[-1][-1].left and word.is_level_with(lines[-1][-1]):
            lines[-1].append(word)
        else:
            lines.append([word])
    marks = list(_strike_marks(page, upright, left_out))
    kept = [_unstruck(line, marks, across) for line in lines]
    left_out.count("struck-out word", sum(not word.text for line in kept for word in line))
    return kept, rules


def _painted(page: Any, upright: Upright) -> Iterator[Box]:
    """Wherever white letters may show: on a picture, or on a shape in another colour."""
    for each in page.get_objects(max_depth=1):
        is_blank = each.type == pdfium.FPDF_PAGEOBJ_PATH and _is_white(each)
        if each.type != pdfium.FPDF_PAGEOBJ_TEXT and not is_blank:
            yield upright(*each.get_bounds())


def _is_white(drawn: Any) -> bool:
    channels = [c_uint() for _ in "rgba"]
    is_known = pdfium.FPDFPageObj_GetFillColor(drawn, *channels)
    return bool(is_known) and all(channel.value >= 250 for channel in channels[:3])


def _upright(characters: Any) -> Upright:
    """Turns the page so that most of its text runs from left to right, as for a wide table."""
    count = characters.count_chars()
    sample = range(0, count, count // 25 + 1)
    angles = (pdfium.FPDFText_GetCharAngle(characters, n) for n in sample)
    turns = [round(angle / (math.pi / 2)) % 4 for angle in angles]
    ways: list[Upright] = [
        lambda left, bottom, right, top: Box(left, -top, right, -bottom),
        lambda left, bottom, right, top: Box(-top, -right, -bottom, -left),
        lambda left, bottom, right, top: Box(-right, bottom, -left, top),
        lambda left, bottom, right, top: Box(bottom, left, top, right),
    ]
    return ways[max(range(4), key=turns.count)]


def _words(characters: Any, upright: Upright, across: list[Box]) -> Iterator[tuple[Box, bool]]:
    """Each with whether it is printed in white."""
    raw, rect = characters.raw, pdfium.FS_RECTF()
    ends = sorted((rule.top, x) for rule in across for x in (rule.left, rule.right))

    def box(number: int) -> Box:
        pdfium.FPDFText_GetLooseCharBox(raw, number, rect)
        return upright(rect.left, rect.bottom, rect.right, rect.top)

    def word(letters: list[tuple[int, str]]) -> Box:
        first, last = box(letters[0][0]), box(letters[-1][0])
        text = "".join([letter for _, letter in letters])
        return Box(first.left, first.top, max(first.right, last.right), first.bottom, text)

    for letters in _letters(characters, box):
        whole, text = word(letters), pdfium.FPDFText_GetTextObject(raw, letters[0][0])
        is_filled = pdfium.FPDFTextObj_GetTextRenderMode(text) == pdfium.FPDF_TEXTRENDERMODE_FILL
        is_white = is_filled and _is_white(text)
        # A tracked change prints the old word, struck, and the new one with no space between.
        low, high = (bisect(ends, (whole.middle + n * whole.height / 5,)) for n in (-1, 1))
        if cuts := sorted(x for _, x in ends[low:high] if whole.left + 2 < x < whole.right - 2):
            parts = groupby(letters, lambda letter: bisect(cuts, box(letter[0]).left + 1))
            yield from ((word(list(part)), is_white) for _, part in parts)
        else:
            yield whole, is_white


def _letters(characters: Any, box: Callable[[int], Box]) -> Iterator[list[tuple[int, str]]]:
    """Those of each word, with their numbers."""
    raw = characters.raw
    codes = [pdfium.FPDFText_GetUnicode(raw, n) for n in range(characters.count_chars())]
    letters, before = list[tuple[int, str]](), None
    for number, code in enumerate([*codes, 32]):
        letter = _LIGATURES.get(code) or ("-" if code in _LINE_END_HYPHENS else chr(code))
        if is_printed := letter > " " and not letter.isspace():
            if letter >= PRIVATE:
                letter = as_shown(letter, _symbol_font(raw, number))
            if before is not None and letter in "0123456789-−+" and codes[before] in b"0123456789":
                # A raised figure: 10 to the 6th is not 106.
                this, base = box(number), box(before)
                is_raised = base.height / 5 < base.bottom - this.bottom < base.height * 0.8
                if is_raised and this.height < base.height and abs(this.left - base.right) < 2:
                    letter = f"^{letter}"
            letters.append((number, letter))
            before = number if code < 256 else None
        if letters and (not is_printed or code in _LINE_END_HYPHENS):
            yield letters
            letters = []


def _symbol_font(characters: Any, number: int) -> str | None:
    name = create_string_buffer(200)
    pdfium.FPDFText_GetFontInfo(characters, number, name, len(name), None)
    return next((font for font in ("Symbol", "Wingdings") if font.encode() in name.value), None)


def _rules(page: Any, upright: Upright) -> Iterator[Box]:
    """Level or plumb strokes, and bars so thin that they look like them."""
    shapes = list(page.get_objects([pdfium.FPDF_PAGEOBJ_PATH]))
    is_filled, is_stroked = c_int(), c_int()
    for shape in shapes if len(shapes) < _MOST_SHAPES else ():
        pdfium.FPDFPath_GetDrawMode(shape, is_filled, is_stroked)
        for points in _outlines(shape):
            for part in pairwise(points) if is_stroked.value else [points]:
                xs, ys = zip(*part, strict=True)
                box = upright(min(xs), min(ys), max(xs), max(ys))
                if box.height <= _THICKEST_RULE < box.right - box.left:
                    yield box._replace(top=box.middle, bottom=box.middle)
                elif box.right - box.left <= _THICKEST_RULE < box.height:
                    yield box._replace(right=box.left)


def _outlines(shape: Any) -> list[list[tuple[float, float]]]:
    matrix, form, count = shape.get_matrix(), shape, pdfium.FPDFPath_CountSegments(shape)
    while form := form.container:
        matrix = matrix.multiply(form.get_matrix())
    outlines: list[list[tuple[float, float]]] = []
    x, y = c_float(), c_float()
    for number in range(count if count < _MOST_SHAPES else 0):
        segment = pdfium.FPDFPath_GetPathSegment(shape, number)
        pdfium.FPDFPathSegment_GetPoint(segment, x, y)
        if pdfium.FPDFPathSegment_GetType(segment) != pdfium.FPDF_SEGMENT_LINETO or not outlines:
            outlines.append([])
        outlines[-1].append(matrix.on_point(x.value, y.value))
    return outlines


def _strike_marks(page: Any, upright: Upright, left_out: LeftOut) -> Iterator[Box]:
    """What a reader struck out with a PDF viewer's pen. What they typed in a form is no print."""
    rect, quad = pdfium.FS_RECTF(), pdfium.FS_QUADPOINTSF()
    for number in range(pdfium.FPDFPage_GetAnnotCount(page)):
        mark = pdfium.FPDFPage_GetAnnot(page, number)
        kind = pdfium.FPDFAnnot_GetSubtype(mark)
        left_out.count("form field", kind == pdfium.FPDF_ANNOT_WIDGET)
        if kind == pdfium.FPDF_ANNOT_STRIKEOUT:
            for line in range(lines := pdfium.FPDFAnnot_CountAttachmentPoints(mark)):
                pdfium.FPDFAnnot_GetAttachmentPoints(mark, line, quad)
                xs, ys = (quad.x1, quad.x2, quad.x3), (quad.y1, quad.y2, quad.y3)
                yield upright(min(xs), min(ys), max(xs), max(ys))
            if not lines and pdfium.FPDFAnnot_GetRect(mark, rect):
                yield upright(rect.left, rect.bottom, rect.right, rect.top)
        pdfium.FPDFPage_CloseAnnot(mark)


def _unstruck(line: Line, marks: list[Box], across: list[Box]) -> Line:
    """A rule strikes if it runs through the middle of words, and starts and ends with them."""
    first = line[0]
    for rule in across:
        if abs(rule.top - first.middle) < first.height / 2:
            stroke = rule._replace(top=first.top, bottom=first.bottom)
            crossed = [word for word in line if stroke.holds(word)]
            # The bar of a fraction runs between words, or through the tall box of a sign.
            is_through = all(abs(rule.top - word.middle) < word.height / 5 for word in crossed)
            if is_through and any(sum(map(str.isalnum, word.text)) > 1 for word in crossed):
                ends = (crossed[0].left - rule.left, crossed[-1].right - rule.right)
                marks = [*marks, stroke] if max(map(abs, ends)) < first.height * 0.6 else marks
    # A struck word keeps its room, or the gap would look like that between two columns.
    return [w._replace(text="") if any(m.holds(w) for m in marks) else w for w in line]
